"""Brings the core's gauges up to date, for a scrape or for DogStatsD."""

import contextlib
import threading

from sqlalchemy.exc import SQLAlchemyError

from cepaas import metrics
from cepaas.core.context import Context
from cepaas.core.gauges.queries import QuerySeries
from cepaas.core.operations import health
from cepaas.store import alarms

DATABASE_SECONDS_MAX = 2.0


class Gauges:
    """Metrics matter most when the database is down or frozen, so those that need it then keep their last values."""

    def __init__(self, context: Context) -> None:
        self.queries = QuerySeries()
        self._context = context
        self._reader: threading.Thread | None = None
        self._starting = threading.Lock()

    def refresh(self) -> None:
        health.set_gauges(self._context.settings, self._context.valve)
        with self._starting:
            if self._reader is None or not self._reader.is_alive():
                self._reader = threading.Thread(target=self._read_database, name="gauges", daemon=True)
                self._reader.start()
            reader = self._reader
        reader.join(DATABASE_SECONDS_MAX)

    def _read_database(self) -> None:
        with contextlib.suppress(SQLAlchemyError):  # /readyz and the log say so already
            with self._context.database.read() as session:
                counts = alarms.count_open(session)
            for severity, gauge in metrics.alarms_open.items():
                gauge.set(counts.get(severity, 0))
            self.queries.refresh(self._context.database)
