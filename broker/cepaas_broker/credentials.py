"""Lets clients in, and puts them out when their credential is revoked or expires. The database is asked in threads."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from cepaas.access import Principal
from cepaas.store import Database
from cepaas.store.credentials import RevocationWatch, authenticate
from cepaas_broker.listening import Listener

CHECK_INTERVAL_S = 1.0  # expiry rings no bell, and must end a connection within two seconds

log = logging.getLogger(__name__)


class Bearer(Protocol):
    def on_revoked(self) -> None: ...


class Credentials:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._watch = RevocationWatch(database)
        self._bearers: dict[str, set[Bearer]] = {}
        # Apart, so that a fleet which reconnects at once cannot delay a revocation.
        self._login_thread = ThreadPoolExecutor(1, "login")
        self._watch_thread = ThreadPoolExecutor(1, "revocations")

    async def authenticate(self, user_name: str | None, password: bytes | None) -> Principal | None:
        if not password:
            return None
        # A secret read from a file often brings its line end along, and none of ours holds white space.
        secret = password.decode(errors="replace").strip()
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._login_thread, authenticate, self._database, user_name, secret)

    def add(self, credential_id: str, bearer: Bearer) -> None:
        self._bearers.setdefault(credential_id, set()).add(bearer)

    def remove(self, credential_id: str, bearer: Bearer) -> None:
        bearers = self._bearers[credential_id]
        bearers.remove(bearer)
        if not bearers:
            del self._bearers[credential_id]

    async def watch(self, changed: Listener) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await changed.wait(CHECK_INTERVAL_S)
            if not self._bearers:
                continue
            try:
                invalid = await loop.run_in_executor(self._watch_thread, self._watch.invalid, list(self._bearers))
            except Exception as error:
                # Clients stay: a database that is down must not stop readings and alarms as well.
                log.error("Cannot check for revoked credentials: %s", error)
                continue
            for credential_id in invalid:
                for bearer in list(self._bearers.get(credential_id, ())):
                    bearer.on_revoked()

    def close(self) -> None:
        self._login_thread.shutdown(cancel_futures=True)
        self._watch_thread.shutdown()
