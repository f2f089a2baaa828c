"""Grants each connection its permit, and renews or withdraws it when a policy changes."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy.exc import OperationalError

from cepaas import metrics
from cepaas.access import Principal
from cepaas.policy import Buckets, Violation
from cepaas.store import Database, audit, policies
from cepaas.store.policies import Terms
from cepaas_broker.actions import Action
from cepaas_broker.batches import Batches
from cepaas_broker.enforcement.permit import Holder, Permit

CHECK_INTERVAL_S = 0.5

log = logging.getLogger(__name__)


class Enforcement:
    def __init__(self, database: Database, refusals: audit.Refusals) -> None:
        self.buckets = Buckets()
        self._database = database
        self._permits: dict[str, dict[str, list[Permit]]] = {}  # by tenant and identity, oldest first
        self._refusals = refusals
        # Apart, so that a fleet which reconnects at once cannot delay a change.
        self._logins: Batches[Principal, Terms] = Batches("terms", self._read_terms_of)
        self._watch_thread = ThreadPoolExecutor(1, "policies")

    async def admit(
        self, holder: Holder, principal: Principal, *, secure: bool, client_id: str, keep_alive_s: float
    ) -> Permit:
        """Raises Violation. The permit must be released."""
        tenant, terms = str(principal.tenant), await self._logins.ask(principal)
        permit = Permit(self, holder, principal, terms, secure, client_id, keep_alive_s)
        if violation := permit.judge(self._permits.get(tenant, {}).get(principal.identity, [])):
            raise self.refused(principal, Action.CONNECT, violation)
        self._permits.setdefault(tenant, {}).setdefault(principal.identity, []).append(permit)
        return permit

    def release(self, permit: Permit) -> None:
        tenant, identity = str(permit.principal.tenant), permit.principal.identity
        by_identity = self._permits.get(tenant, {})
        if permit in by_identity.get(identity, ()):
            by_identity[identity].remove(permit)
            if not by_identity[identity]:
                del by_identity[identity]
            if not by_identity:
                del self._permits[tenant]

    def refused(self, principal: Principal, action: Action, violation: Violation) -> Violation:
        metrics.policy_refusals.inc()
        entry = audit.Entry(principal.tenant, action, violation.rule, str(violation))
        self._refusals.note(entry.by(principal))
        return violation

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(CHECK_INTERVAL_S)
            if not self._permits:
                continue
            try:
                revisions = await asyncio.get_running_loop().run_in_executor(self._watch_thread, self._read_revisions)
            except Exception as error:
                # Clients stay on their last terms: a database that is down must not stop readings as well.
                log.error("Cannot check for changed policies: %s", error)
                continue
            for tenant in revisions.keys() & self._permits.keys():
                try:
                    await self._renew(tenant, revisions[tenant])
                except Exception as error:
                    log.error('Cannot apply the changed policies of "%s": %s', tenant, error)

    def close(self) -> None:
        self._logins.close()
        self._watch_thread.shutdown()

    async def _renew(self, tenant: str, revision: int) -> None:
        # Each permit has its own revision, since one may be granted on old terms just as the others are renewed.
        held = self._permits.get(tenant, {}).values()
        stale = [permit for permits in held for permit in permits if permit.revision < revision]
        if not stale:
            return
        devices = [permit.principal.device for permit in stale]
        fresh = await asyncio.get_running_loop().run_in_executor(self._watch_thread, self._read_terms, tenant, devices)
        for permit, terms in zip(stale, fresh, strict=True):
            permit.revision, permit.rules, permit.shared_rate = terms
        for identity in {permit.principal.identity for permit in stale}:
            kept: list[Permit] = []
            for permit in list(self._permits.get(tenant, {}).get(identity, ())):
                if violation := permit.judge(kept):
                    permit.release()
                    permit.holder.on_violation(self.refused(permit.principal, Action.STAY_CONNECTED, violation))
                else:
                    kept.append(permit)

    def _read_revisions(self) -> dict[str, int]:
        with self._database.read() as session:
            return policies.revisions(session)

    def _read_terms_of(self, principals: list[Principal]) -> list[Terms | Exception]:
        by_tenant: dict[str, list[Principal]] = {}
        for principal in principals:
            by_tenant.setdefault(str(principal.tenant), []).append(principal)
        outcomes: dict[str, Terms | Exception] = {}  # by identity
        for tenant, members in by_tenant.items():
            identities = [member.identity for member in members]
            try:
                terms = self._read_terms(tenant, [member.device for member in members])
            except OperationalError:
                raise  # each of the others would wait as long, and fail too
            except Exception as error:  # one tenant's unreadable policy must not keep the others out
                outcomes.update(dict.fromkeys(identities, error))
            else:
                outcomes.update(zip(identities, terms, strict=True))
        return [outcomes[principal.identity] for principal in principals]

    def _read_terms(self, tenant: str, devices: list[str | None]) -> list[Terms]:
        with self._database.read() as session:
            return policies.terms(session, tenant, devices)
