from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, func

from cepaas.core.paging import Rows, Window, read_page
from cepaas.store import Database
from cepaas.store.models.people import AuditEntry


class Filter(NamedTuple):
    """What is None or empty matches everything."""

    actor: str
    action: str
    target: str
    refused: bool | None
    since: datetime | None
    until: datetime | None


def page(database: Database, tenant: str | None, window: Window, wanted: Filter) -> Rows[AuditEntry]:
    """One tenant's entries or, for None, the whole server's."""
    conditions: list[ColumnElement[bool]] = []
    if tenant is not None:
        conditions.append(AuditEntry.tenant == tenant)
    if wanted.actor:
        conditions.append(AuditEntry.actor == wanted.actor)
    if wanted.action:
        conditions.append(AuditEntry.action == wanted.action)
    if wanted.target:
        parent = wanted.target.strip("/") + "/"  # not LIKE, which ignores case in SQLite alone
        conditions.append(func.substr(AuditEntry.target + "/", 1, len(parent)) == parent)
    if wanted.refused is not None:
        conditions.append(AuditEntry.refused == wanted.refused)
    if wanted.since:
        conditions.append(AuditEntry.ts_ms >= _unix_ms(wanted.since))
    if wanted.until:
        conditions.append(AuditEntry.ts_ms < _unix_ms(wanted.until))
    return read_page(database, AuditEntry, window, *conditions)


def _unix_ms(moment: datetime) -> int:
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
