"""What each of an app's queries has done and holds, as the engine last told."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import select

from cepaas.core.apps import service
from cepaas.engine import QueryReport
from cepaas.store import Database, app_state
from cepaas.store.models.apps import AppFigures, DeployedApp


class Figures(NamedTuple):
    version: int | None = None
    measured_ms: int | None = None
    queries: tuple[QueryReport, ...] = ()


class Counts(NamedTuple):
    events_out: int
    held: int
    measured_ms: int


class _Counted(msgspec.Struct):
    """As much of a `QueryReport` as a list of apps needs. The rest is skipped, not decoded."""

    writes: str | None
    events_out: int
    held: int


def get(database: Database, tenant: str, name: str) -> Figures:
    with database.read() as session:
        stored = session.get(AppFigures, service.existing(service.find(session, tenant, name), name).serial)
    if stored is None or stored.format_version != app_state.FORMAT_VERSION:  # the engine writes them anew as it starts
        return Figures()
    queries = msgspec.json.decode(stored.document, type=tuple[QueryReport, ...])
    return Figures(stored.version, stored.measured_ms, queries)


def counts(database: Database, apps: Sequence[DeployedApp]) -> dict[str, Counts]:
    """By name, for those that the engine has started."""
    by_serial = {app.serial: app for app in apps}
    readable = select(AppFigures).where(
        AppFigures.app.in_(by_serial), AppFigures.format_version == app_state.FORMAT_VERSION
    )
    with database.read() as session:
        found = session.scalars(readable, execution_options={"yield_per": 16})
        return {by_serial[stored.app].name: _add_up(stored, set(by_serial[stored.app].outputs)) for stored in found}


def _add_up(stored: AppFigures, outputs: set[str]) -> Counts:
    parts = msgspec.json.decode(stored.document, type=list[_Counted])
    return Counts(
        events_out=sum(part.events_out for part in parts if part.writes in outputs),
        held=sum(part.held for part in parts),
        measured_ms=stored.measured_ms,
    )
