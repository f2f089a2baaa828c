"""Collects the pipelines' outputs and writes them to the history, many in each transaction."""

import logging
import time
from collections.abc import Callable, Iterable

from sqlalchemy.exc import SQLAlchemyError

from cepaas import metrics
from cepaas.pipeline import ComplexEvent, DeadLetter, Output
from cepaas.store import Database, history
from cepaas.worker.last_readings import LastReadings

HELD_BYTES_MAX = 1024 * 1024
OUTPUT_OVERHEAD_BYTES = 200
RETRY_SECONDS = 1

log = logging.getLogger(__name__)


def now_us() -> int:
    return time.time_ns() // 1000


class Outbox:
    def __init__(self, database: Database, on_events: Callable[[], None]) -> None:
        self.keep_trying = True
        self.last_readings = LastReadings(database)
        self._database = database
        self._on_events = on_events
        self._events: list[tuple[str, ComplexEvent]] = []
        self._letters: list[history.DeadLetter] = []
        self._held_bytes = 0

    def add(self, tenant: str, outputs: Iterable[Output]) -> None:
        for output in outputs:
            if isinstance(output, ComplexEvent):
                self._events.append((tenant, output))
                self._held_bytes += len(output.head) + OUTPUT_OVERHEAD_BYTES
            else:
                self._add_letter(tenant, output)
            if self._held_bytes >= HELD_BYTES_MAX:
                self.flush()

    def flush(self) -> None:
        """Return once everything is in the history. While the database is down, the log keeps the readings."""
        if not self._held_bytes:
            return
        while True:
            try:
                self._write()
                break
            except SQLAlchemyError as error:
                if not self.keep_trying:
                    raise
                log.error("Cannot write the history; trying again: %s", getattr(error, "orig", error))
                time.sleep(RETRY_SECONDS)
        if self._events:
            self._on_events()
        for _, event in self._events:
            if event.timing.ingested is not None:
                metrics.cep_latency.observe(max(0, event.timing.detected - event.timing.ingested) / 1e6)
        metrics.complex_events.inc(len(self._events))
        metrics.dead_letters.inc(len(self._letters))
        self._events, self._letters, self._held_bytes = [], [], 0

    def _add_letter(self, tenant: str, letter: DeadLetter) -> None:
        if letter.error:
            log.error('App "%s" of tenant "%s" failed', letter.app, tenant, exc_info=letter.error)
        self._letters.append(
            history.DeadLetter(
                letter.id, tenant, letter.ts_ms, letter.device, letter.stream, letter.app, letter.reason, letter.payload
            )
        )
        self._held_bytes += len(letter.payload) + OUTPUT_OVERHEAD_BYTES

    def _write(self) -> None:
        notified_us = now_us()
        events = [
            history.ComplexEvent(event.id, tenant, event.app, event.stream, event.ts_ms, event.json(notified_us))
            for tenant, event in self._events
        ]
        history.append(self._database, events, self._letters)
