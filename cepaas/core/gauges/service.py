"""Brings the core's gauges up to date, for a scrape or for DogStatsD."""

import contextlib

from sqlalchemy.exc import SQLAlchemyError

from cepaas.core.context import Context
from cepaas.core.gauges.queries import QuerySeries
from cepaas.core.operations import health


def refresh(context: Context, series: QuerySeries) -> None:
    """Metrics matter most when the database is down, so those that come from it then keep their last values."""
    health.set_gauges(context.settings, context.valve)
    with contextlib.suppress(SQLAlchemyError):
        if context.database.answers():
            series.refresh(context.database)
