"""What each of an app's queries has done and holds, as the engine last told."""

from typing import NamedTuple

import msgspec

from cepaas.core.apps import service
from cepaas.engine import QueryReport
from cepaas.store import Database, app_state
from cepaas.store.models.apps import AppFigures


class Figures(NamedTuple):
    version: int | None = None
    measured_ms: int | None = None
    queries: tuple[QueryReport, ...] = ()


def get(database: Database, tenant: str, name: str) -> Figures:
    with database.read() as session:
        stored = session.get(AppFigures, service.existing(service.find(session, tenant, name), name).serial)
    if stored is None or stored.format_version != app_state.FORMAT_VERSION:  # the engine writes them anew as it starts
        return Figures()
    queries = msgspec.json.decode(stored.document, type=tuple[QueryReport, ...])
    return Figures(stored.version, stored.measured_ms, queries)
