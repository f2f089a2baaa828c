"""Tells the registry of each device's last reading. The engine does it, as it sees those of MQTT and HTTP alike."""

import logging
import time
from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace
from sqlalchemy.exc import SQLAlchemyError

from cepaas.queue import Message
from cepaas.store import Database, presence

# Nobody's readings move during a write, so each is small and a large fleet takes several.
ROWS_PER_WRITE = 500
PAUSE_SECONDS = 0.5

log = logging.getLogger(__name__)


class LastReadings:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unsaved: dict[tuple[str, str], Message] = {}  # the longest waiting first
        self._due_s = 0.0

    def add(self, tenant: str, messages: Iterable[Message]) -> None:
        for message in messages:
            if message.device is not None:
                small = len(message.payload) <= presence.READING_BYTES_MAX
                self._unsaved[tenant, message.device] = message if small else replace(message, payload=b"")

    def save_if_due(self) -> None:
        if self._unsaved and self._due_s <= time.monotonic():
            self._save(ROWS_PER_WRITE)
            self._due_s = time.monotonic() + PAUSE_SECONDS

    def save_all(self) -> None:
        if self._unsaved:
            self._save(len(self._unsaved))

    def _save(self, count: int) -> None:
        oldest = dict(islice(self._unsaved.items(), count))
        readings = [
            presence.Reading(tenant, device, message.arrived_us // 1000, message.stream, message.payload)
            for (tenant, device), message in oldest.items()
        ]
        try:
            with self._database.write() as session:
                presence.save_readings(session, readings)
        except SQLAlchemyError as error:
            log.error("Cannot save the devices' last readings: %s", getattr(error, "orig", error))
        else:
            for key in oldest:
                del self._unsaved[key]
