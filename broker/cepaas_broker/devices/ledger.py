"""Group commit to the database: each transaction holds whatever happened to any device during the one before."""

import asyncio
import logging
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from cepaas.queue import QueueError
from cepaas.store import Database, check_ins, commands, presence
from cepaas.store.check_ins import CheckIn, Outcome
from cepaas.store.presence import Presence

# The engine waits for the same lock to write alarms, so no transaction is long and none follows another at once.
ROWS_PER_WRITE = 500
CHECK_INS_PER_WRITE = 50
PAUSE_SECONDS = 0.01
RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


class _Waiting(NamedTuple):
    identity: str
    check_in: CheckIn
    outcome: asyncio.Future[Outcome | None]


class Ledger:
    def __init__(self, database: Database, on_suspended: Callable[[], None]) -> None:
        self._database = database
        self._on_suspended = on_suspended
        self._presence: dict[str, Presence] = {}
        self._delivered: set[int] = set()
        self._check_ins: list[_Waiting] = []  # one for each connection at most, since its sender waits
        self._work = asyncio.Event()
        self._stopping = False

    def note_presence(self, identity: str, state: Presence) -> None:
        self._presence[identity] = state
        self._work.set()

    def note_delivered(self, serial: int) -> None:
        self._delivered.add(serial)
        self._work.set()

    async def check_in(self, identity: str, check_in: CheckIn) -> Outcome | None:
        """Returns once it is stored, with None if the device is gone. Raises QueueError."""
        waiting = _Waiting(identity, check_in, asyncio.get_running_loop().create_future())
        self._check_ins.append(waiting)
        self._work.set()
        return await waiting.outcome

    def stop(self) -> None:
        """Make `run` return, once it has written what is waiting."""
        self._stopping = True
        self._work.set()

    async def run(self) -> None:
        while True:
            if self._presence or self._delivered or self._check_ins:
                written = await self._write_some()
                if self._stopping and not written:
                    return
                await asyncio.sleep(PAUSE_SECONDS if written else RETRY_SECONDS)
            elif self._stopping:
                return
            else:
                self._work.clear()
                await self._work.wait()

    async def _write_some(self) -> bool:
        states = {key: self._presence.pop(key) for key in list(islice(self._presence, ROWS_PER_WRITE))}
        delivered = [self._delivered.pop() for _ in range(min(len(self._delivered), ROWS_PER_WRITE))]
        waiting, self._check_ins = self._check_ins[:CHECK_INS_PER_WRITE], self._check_ins[CHECK_INS_PER_WRITE:]
        try:
            outcomes = await asyncio.to_thread(self._write, states, delivered, waiting)
        except Exception as error:
            log.error("Cannot save what devices report, and will try again: %s", getattr(error, "orig", error))
            self._presence = states | self._presence
            self._delivered.update(delivered)
            for each in waiting:
                if not each.outcome.done():
                    each.outcome.set_exception(QueueError("the database could not store a check-in"))
            return False
        for each, outcome in zip(waiting, outcomes, strict=True):
            if not each.outcome.done():
                each.outcome.set_result(outcome)
        if any(outcome and outcome.suspended for outcome in outcomes):
            self._on_suspended()
        return True

    def _write(
        self, states: dict[str, Presence], delivered: list[int], waiting: list[_Waiting]
    ) -> list[Outcome | None]:
        with self._database.write() as session:
            presence.save(session, states)
            if delivered:
                commands.mark_delivered(session, delivered)
            return [check_ins.apply(session, each.identity, each.check_in) for each in waiting]
