"""Group commits for the session store: each one takes whatever changed during the one before."""

import asyncio
import logging
import sqlite3
from collections.abc import Generator
from typing import Any, NamedTuple

from cepaas.queue import QueueError
from cepaas_broker.sessions.store import Changes, SessionStore

log = logging.getLogger(__name__)


class Writer:
    def __init__(self, store: SessionStore) -> None:
        self.pending = Changes()  # written by the next commit, and by the one after if that fails
        self._store = store
        self._next: asyncio.Future[bool] | None = None
        self._running: asyncio.Task[None] | None = None

    def commit(self) -> asyncio.Future[bool]:
        """Begin to write what is pending. The result says whether it is on disk."""
        if self._next is None:
            self._next = asyncio.get_running_loop().create_future()
        if self._running is None:
            self._running = asyncio.create_task(self._run())
        return self._next

    async def _run(self) -> None:
        while self._next:
            done, changes = self._next, self.pending
            self._next, self.pending = None, Changes()
            try:
                if changes:
                    await asyncio.to_thread(self._store.write, changes)
            except sqlite3.Error as error:
                log.error("Cannot store the kept MQTT sessions: %s", error)
                self.pending = changes.then(self.pending)
                done.set_result(False)
            else:
                done.set_result(True)
        self._running = None


class Durable(NamedTuple):
    """Raises QueueError when awaited if a commit failed. Unlike a coroutine, it need not be awaited."""

    stored: asyncio.Future[bool]
    released: asyncio.Future[None] | None = None

    def __await__(self) -> Generator[Any, None, None]:
        # The commits are shared, so a client that gives up must not cancel them.
        if not (yield from asyncio.shield(self.stored)):
            raise QueueError("the session could not be stored")
        if self.released:
            yield from asyncio.shield(self.released)
