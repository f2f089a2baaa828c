"""Holds MQTT connections to their policies and their tenant's rate, also when those change under them."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from cepaas import metrics
from cepaas.access import Principal
from cepaas.policy import Bucket, Buckets, Rate, Violation, judge_access, judge_connections, judge_message
from cepaas.store import Database, audit, policies
from cepaas.store.policies import Terms

CHECK_INTERVAL_S = 0.5
_NAP_S = 0.25  # how often a paused sender looks whether its rate has changed

log = logging.getLogger(__name__)


class Holder(Protocol):
    def on_violation(self, violation: Violation) -> None:
        """A changed policy no longer allows this connection."""

    def on_slowed(self) -> None:
        """Show the client that the broker is alive: its own ping is stuck behind what has not been read."""


class Enforcement:
    def __init__(self, database: Database) -> None:
        self.buckets = Buckets()
        self._database = database
        self._permits: dict[str, dict[str, list[Permit]]] = {}  # by tenant and identity, oldest first
        self._stack = contextlib.ExitStack()
        self._refusals = self._stack.enter_context(audit.Refusals(database))
        # Apart, so that a fleet which reconnects at once cannot delay a change.
        self._login_thread = self._stack.enter_context(ThreadPoolExecutor(1, "terms"))
        self._watch_thread = self._stack.enter_context(ThreadPoolExecutor(1, "policies"))

    async def admit(
        self, holder: Holder, principal: Principal, *, secure: bool, client_id: str, keep_alive_s: float
    ) -> "Permit":
        """Raises Violation. The permit must be released."""
        tenant, loop = str(principal.tenant), asyncio.get_running_loop()
        (terms,) = await loop.run_in_executor(self._login_thread, self._read_terms, tenant, [principal.device])
        permit = Permit(self, holder, principal, terms, secure, client_id, keep_alive_s)
        if violation := permit.judge(self._permits.get(tenant, {}).get(principal.identity, [])):
            raise self.refused(principal, "connect", violation)
        self._permits.setdefault(tenant, {}).setdefault(principal.identity, []).append(permit)
        return permit

    def release(self, permit: "Permit") -> None:
        tenant, identity = str(permit.principal.tenant), permit.principal.identity
        by_identity = self._permits.get(tenant, {})
        if permit in by_identity.get(identity, ()):
            by_identity[identity].remove(permit)
            if not by_identity[identity]:
                del by_identity[identity]
            if not by_identity:
                del self._permits[tenant]

    def refused(self, principal: Principal, action: str, violation: Violation) -> Violation:
        metrics.policy_refusals.inc()
        entry = audit.Entry(principal.tenant, f"mqtt_{action}", violation.rule, str(violation))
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
        self._login_thread.shutdown(cancel_futures=True)
        self._stack.close()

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
                    permit.holder.on_violation(self.refused(permit.principal, "stay_connected", violation))
                else:
                    kept.append(permit)

    def _read_revisions(self) -> dict[str, int]:
        with self._database.read() as session:
            return policies.revisions(session)

    def _read_terms(self, tenant: str, devices: list[str | None]) -> list[Terms]:
        with self._database.read() as session:
            return policies.terms(session, tenant, devices)


class Permit:
    """One connection's terms. They are replaced in place when a policy changes."""

    __slots__ = (
        "_client_id",
        "_enforcement",
        "_keep_alive_s",
        "_paused_s",
        "_secure",
        "holder",
        "principal",
        "revision",
        "rules",
        "shared_rate",
    )

    def __init__(
        self,
        enforcement: Enforcement,
        holder: Holder,
        principal: Principal,
        terms: Terms,
        secure: bool,
        client_id: str,
        keep_alive_s: float,
    ) -> None:
        self.holder, self.principal = holder, principal
        self.revision, self.rules, self.shared_rate = terms
        self._enforcement = enforcement
        self._secure, self._client_id, self._keep_alive_s = secure, client_id, keep_alive_s
        self._paused_s = 0.0  # since it was last shown that the broker is alive

    def judge(self, earlier: list["Permit"]) -> Violation | None:
        """Whether the connection may be, beside the earlier ones of the same party."""
        violation = judge_access(self.rules, self._secure, self.principal)
        if violation or self.rules.connections_max is None:
            return violation
        # The one with this client id is about to be taken over, and is often a dead socket.
        others = sum(not self._client_id or other._client_id != self._client_id for other in earlier)
        return judge_connections(self.rules, others)

    def check(self, stream: str | None, qos: int, size_bytes: int) -> None:
        """Raises Violation if the reading may not be stored."""
        if violation := judge_message(self.rules, stream, qos, size_bytes):
            raise self._enforcement.refused(self.principal, "publish", violation)

    def throttle(self) -> Coroutine[Any, Any, None] | None:
        """Charge for one message. If it is early, return what to await before storing it or reading any more.

        Waiting first, not afterwards, is what leaves nothing to gain from a new connection.
        """
        if self.rules.rate is None and self.shared_rate is None:
            return None
        # The tenant's token is taken only when the sender's own is due, so a slowed sender holds up nobody else.
        if own := self._reserve(shared=False):
            return self._wait(own, shared=False)
        if common := self._reserve(shared=True):
            return self._wait(common, shared=True)
        return None

    def release(self) -> None:
        self._enforcement.release(self)

    def _rate(self, shared: bool) -> Rate | None:
        return self.shared_rate if shared else self.rules.rate

    def _reserve(self, shared: bool) -> tuple[Rate, Bucket, float] | None:
        """Take a token. If it cannot be used yet, say whence it came and when it can."""
        if (rate := self._rate(shared)) is None:
            return None
        now_s = time.monotonic()
        sender = f"tenant {self.principal.tenant}" if shared else self.principal.identity
        bucket = self._enforcement.buckets.of(sender, rate, now_s)
        wait_s = bucket.take(now_s)
        return (rate, bucket, now_s + wait_s) if wait_s else None

    async def _wait(self, reserved: tuple[Rate, Bucket, float] | None, shared: bool) -> None:
        metrics.senders_slowed.inc()
        await self._wait_out(reserved, shared)
        if not shared:
            await self._wait_out(self._reserve(shared=True), shared=True)

    async def _wait_out(self, reserved: tuple[Rate, Bucket, float] | None, shared: bool) -> None:
        while reserved:
            rate, bucket, due_s = reserved
            if (left_s := due_s - time.monotonic()) <= 0:
                return
            try:
                await self._nap(min(left_s, _NAP_S))
            except asyncio.CancelledError:
                bucket.give_back()
                raise
            if self._rate(shared) != rate:
                bucket.give_back()
                reserved = self._reserve(shared)

    async def _nap(self, seconds: float) -> None:
        began_s = time.monotonic()
        await asyncio.sleep(seconds)
        self._paused_s += time.monotonic() - began_s
        if self._keep_alive_s and self._paused_s >= self._keep_alive_s / 3:
            self._paused_s = 0.0
            self.holder.on_slowed()
