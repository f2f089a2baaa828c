"""Lets clients in, and puts them out when their credential is revoked or expires. The database is asked in threads."""

import asyncio
import logging
import ssl
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from sqlalchemy import select

from cepaas.access import Principal
from cepaas.store import Database, certificates
from cepaas.store.credentials import RevocationWatch, authenticate
from cepaas.store.models import Device
from cepaas_broker.listening import Listener

CHECK_INTERVAL_S = 1.0  # expiry rings no bell, and must end a connection within two seconds
_LOGINS_PER_BATCH = 100

log = logging.getLogger(__name__)


class Bearer(Protocol):
    def on_revoked(self) -> None: ...


@dataclass(frozen=True, slots=True, repr=False)
class Login:
    user_name: str | None
    password: bytes | None
    certificate: bytes | None  # where there is one, it alone counts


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
        self._logins: deque[tuple[Login, asyncio.Future[Principal | Stranger]]] = deque()
        self._checking: asyncio.Task[None] | None = None
        # Apart, so that a fleet which reconnects at once cannot delay a revocation.
        self._login_thread = ThreadPoolExecutor(1, "login")
        self._watch_thread = ThreadPoolExecutor(1, "revocations")

    def authenticate(self, login: Login) -> asyncio.Future[Principal | Stranger]:
        answer: asyncio.Future[Principal | Stranger] = asyncio.get_running_loop().create_future()
        self._logins.append((login, answer))
        self._checking = self._checking or asyncio.create_task(self._check_logins())
        return answer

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
        if self._checking:
            self._checking.cancel()
        self._login_thread.shutdown(cancel_futures=True)
        self._watch_thread.shutdown()

    async def _drop_revoked(self) -> None:
        if not self._bearers:
            return
        loop = asyncio.get_running_loop()
        for credential_id in await loop.run_in_executor(self._watch_thread, self._watch.invalid, list(self._bearers)):
            for bearer in list(self._bearers.get(credential_id, ())):
                bearer.on_revoked()

    async def _check_logins(self) -> None:
        """Those that gather during one trip to the thread share the next. Clients that have gone cost nothing."""
        loop = asyncio.get_running_loop()
        while self._logins:
            taken = [self._logins.popleft() for _ in range(min(len(self._logins), _LOGINS_PER_BATCH))]
            batch = [(login, answer) for login, answer in taken if not answer.done()]
            found = await loop.run_in_executor(self._login_thread, self._look_up_all, [login for login, _ in batch])
            for (_, answer), outcome in zip(batch, found, strict=True):
                if answer.done():
                    continue
                if isinstance(outcome, Exception):
                    answer.set_exception(outcome)
                else:
                    answer.set_result(outcome)
        self._checking = None

    def _look_up_all(self, logins: list[Login]) -> list[Principal | Stranger | Exception]:
        found: list[Principal | Stranger | Exception] = []
        for login in logins:
            try:
                found.append(self._look_up(login) or self._claimed(login.user_name))
            except Exception as error:
                found.append(error)
        return found

    def _look_up(self, login: Login) -> Principal | None:
        if login.certificate:
            return certificates.authenticate_certificate(self._database, login.certificate)
        if not login.password:
            return None
        # A secret read from a file often brings its line end along, and none of ours holds white space.
        return authenticate(self._database, login.user_name, login.password.decode(errors="replace").strip())

    def _claimed(self, user_name: str | None) -> Stranger:
        with self._database.read() as session:
            row = session.execute(select(Device.tenant, Device.id).where(Device.client_id == user_name)).first()
        return Stranger(*row) if row else Stranger()
