"""Lets clients in, and puts them out when their credential is revoked or expires. The database is asked in threads."""

import asyncio
import logging
import ssl
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from sqlalchemy import select

from cepaas.access import Principal
from cepaas.store import Database, certificates, credentials
from cepaas.store.credentials import Found, RevocationWatch
from cepaas.store.models import Device
from cepaas_broker.batches import Batches
from cepaas_broker.listening import Listener

CHECK_INTERVAL_S = 1.0  # expiry rings no bell, and must end a connection within two seconds

log = logging.getLogger(__name__)


class Bearer(Protocol):
    def on_revoked(self) -> None: ...


@dataclass(frozen=True, slots=True, repr=False)
class Login:
    user_name: str | None
    password: bytes | None
    certificate: bytes | None  # where there is one, it alone counts

    def digest(self) -> bytes:
        if self.certificate:
            return certificates.fingerprint(self.certificate)
        # A secret read from a file often brings its line end along, and none of ours holds white space.
        return credentials.digest((self.password or b"").decode(errors="replace").strip())

    def principal(self, found: Found | None) -> Principal | None:
        return certificates.holder(found) if self.certificate else credentials.member(found, self.user_name)


class Stranger(NamedTuple):
    """A login that failed, and the device that it claimed to be, so that the right tenant hears of it."""

    tenant: str | None = None
    device: str | None = None


class Credentials:
    def __init__(self, database: Database, context: ssl.SSLContext | None) -> None:
        self._database = database
        self._context = context if context and context.verify_mode != ssl.CERT_NONE else None
        self._newest_authority = 0
        self._watch = RevocationWatch(database)
        self._bearers: dict[str, set[Bearer]] = {}
        # Apart, so that a fleet which reconnects at once cannot delay a revocation.
        self._logins: Batches[Login, Principal | Stranger] = Batches("login", self._look_up)
        self._watch_thread = ThreadPoolExecutor(1, "revocations")

    def authenticate(self, login: Login) -> asyncio.Future[Principal | Stranger]:
        return self._logins.ask(login)

    def add(self, credential_id: str, bearer: Bearer) -> None:
        self._bearers.setdefault(credential_id, set()).add(bearer)

    def remove(self, credential_id: str, bearer: Bearer) -> None:
        bearers = self._bearers[credential_id]
        bearers.remove(bearer)
        if not bearers:
            del self._bearers[credential_id]

    async def trust_new_authorities(self) -> None:
        """None is ever withdrawn. TLS only proves that a client holds the key: the database says who that is."""
        if self._context:
            newest, pem = await asyncio.get_running_loop().run_in_executor(
                self._watch_thread, certificates.authorities, self._database, self._newest_authority
            )
            if pem:
                self._context.load_verify_locations(cadata=pem)
                self._newest_authority = newest

    async def watch(self, changed: Listener) -> None:
        while True:
            await changed.wait(CHECK_INTERVAL_S)
            try:
                await self._drop_revoked()
                await self.trust_new_authorities()
            except Exception as error:
                # Clients stay: a database that is down must not stop readings and alarms as well.
                log.error("Cannot check for changed credentials: %s", error)

    def close(self) -> None:
        self._logins.close()
        self._watch_thread.shutdown()

    async def _drop_revoked(self) -> None:
        if not self._bearers:
            return
        loop = asyncio.get_running_loop()
        for credential_id in await loop.run_in_executor(self._watch_thread, self._watch.invalid, list(self._bearers)):
            for bearer in list(self._bearers.get(credential_id, ())):
                bearer.on_revoked()

    def _look_up(self, logins: list[Login]) -> list[Principal | Stranger]:
        digests = [login.digest() for login in logins]
        found = credentials.find_all(self._database, digests)
        principals = [login.principal(found.get(digest)) for login, digest in zip(logins, digests, strict=True)]
        failed = {login.user_name for login, principal in zip(logins, principals, strict=True) if not principal}
        claimed = self._claimed([name for name in failed if name])
        return [
            principal or claimed.get(login.user_name, Stranger())
            for login, principal in zip(logins, principals, strict=True)
        ]

    def _claimed(self, user_names: list[str]) -> dict[str | None, Stranger]:
        if not user_names:
            return {}
        named = select(Device.client_id, Device.tenant, Device.id).where(Device.client_id.in_(user_names))
        with self._database.read() as session:
            return {name: Stranger(tenant, device) for name, tenant, device in session.execute(named)}
