"""Publishes the complex events that the engine adds to the history, each as the bytes that the API shows."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from cepaas import metrics
from cepaas.settings import SetupError
from cepaas.store import Database, history
from cepaas_broker.listening import Listener
from cepaas_broker.rights import complex_topic
from cepaas_broker.sessions import Sessions

CURSOR_FORMAT = 1
POLL_INTERVAL_S = 1.0
SAVE_INTERVAL_S = 1.0
_SLICE_S = 0.002  # a burst for many subscribers must leave the loop free for readings

log = logging.getLogger(__name__)


class _StoredCursor(msgspec.Struct):
    format: int
    cursor: int = 0


class EventFeed:
    """The cursor is saved after publishing, so a crash can repeat an event under its id but not skip one."""

    def __init__(self, database: Database, cursor_path: Path, sessions: Sessions, grown: Listener) -> None:
        self._database = database
        self._grown = grown
        self._cursor_path = cursor_path
        self._sessions = sessions
        self._thread = ThreadPoolExecutor(1, "history")
        self._stopping = False
        # A cursor beyond the end belongs to another database, and would hide this one's next events.
        end, stored = history.last_cursor(database), self._load()
        self._cursor = end if stored is None else min(stored, end)
        self._saved = stored

    async def run(self) -> None:
        """Returns after `stop`, once all that the history holds is published."""
        saved_s = 0.0
        while True:
            last_round = self._stopping
            try:
                found = await self._publish_next()
            except Exception as error:
                log.error("Cannot read complex events from the history: %s", error)
                found = False
            finished = last_round and not found
            if self._cursor != self._saved and (finished or time.monotonic() - saved_s >= SAVE_INTERVAL_S):
                await asyncio.get_running_loop().run_in_executor(self._thread, self._save)
                saved_s = time.monotonic()
            if finished:
                break
            if not found:
                await self._grown.wait(POLL_INTERVAL_S)
        self._thread.shutdown()

    def stop(self) -> None:
        self._stopping = True
        self._grown.wake()

    async def _publish_next(self) -> bool:
        loop = asyncio.get_running_loop()
        events = await loop.run_in_executor(self._thread, history.tail, self._database, self._cursor)
        slice_ends_s = time.monotonic() + _SLICE_S
        for cursor, tenant, stream, document in events:
            self._sessions.publish(tenant, complex_topic(tenant, stream), document, 1)
            self._cursor = cursor
            if time.monotonic() > slice_ends_s:
                await asyncio.sleep(0)
                slice_ends_s = time.monotonic() + _SLICE_S
        metrics.events_published.inc(len(events))
        return bool(events)

    def _load(self) -> int | None:
        try:
            stored = msgspec.json.decode(self._cursor_path.read_bytes(), type=_StoredCursor)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError:
            log.warning("%s is damaged: publishing only the complex events from now on", self._cursor_path)
            return None
        if stored.format > CURSOR_FORMAT:
            raise SetupError(f"{self._cursor_path} was written by a newer release of cepaas: upgrade this one")
        return stored.cursor

    def _save(self) -> None:
        fresh = self._cursor_path.with_suffix(".new")
        try:
            fresh.write_bytes(msgspec.json.encode(_StoredCursor(CURSOR_FORMAT, self._cursor)))
            fresh.replace(self._cursor_path)
        except OSError as error:
            log.error("Cannot save how far the history is published: %s", error)
        else:
            self._saved = self._cursor
