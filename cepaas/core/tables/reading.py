"""Tables as the engine has copied them. Call `catch_up` first, and a read shows every edit that came before."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from cepaas.core import limits
from cepaas.core.apps import service as apps
from cepaas.core.errors import Invalid, NotFound, Unavailable
from cepaas.core.paging import Rows, Window, read_page
from cepaas.core.tables import definitions
from cepaas.formats import table_rows
from cepaas.language.errors import suggest
from cepaas.store import Database, app_state
from cepaas.store.models.apps import AppTable, TableRow

_PAUSES_SECONDS = (0.005, 0.2)  # the first, and the longest


class Name(NamedTuple):
    tenant: str
    app: str
    table: str


async def catch_up(database: Database, tenant: str, app: str, table: str | None = None) -> None:
    """Wait until the copy of this table, or of all the app's, shows the edits that have been saved by now."""
    pause_seconds, longest_seconds = _PAUSES_SECONDS
    wanted = await asyncio.to_thread(_unreached, database, tenant, app, table)
    try:
        async with asyncio.timeout(limits.ENGINE_SECONDS_MAX):
            while wanted:
                await asyncio.sleep(pause_seconds)
                pause_seconds = min(2 * pause_seconds, longest_seconds)
                now = await asyncio.to_thread(_unreached, database, tenant, app, table)
                wanted = {each: was for each, was in wanted.items() if each in now and now[each][0] < was[1]}
    except TimeoutError:
        raise Unavailable("the latest edit is saved, but the engine has yet to reach it; try again shortly") from None


def page(database: Database, tenant: str, app: str, window: Window) -> Rows[AppTable]:
    return read_page(database, AppTable, window, definitions.of(apps.get(database, tenant, app)))


def get(database: Database, name: Name) -> AppTable:
    with database.read() as session:
        return find(session, name)


def rows(database: Database, name: Name, window: Window, key: Sequence[str] = ()) -> Rows[TableRow]:
    """`key` holds values for the first columns of the primary key."""
    table = get(database, name)
    conditions = [TableRow.app_table == table.serial]
    if key:
        try:
            start = app_state.key_of(table_rows.key_from_text(definitions.plan_of(table), key))
        except table_rows.UnfitRows as error:
            raise Invalid(f'"key": {error}') from None
        end = start.ljust(len(start) // len(key) * len(table.primary_key), b"\xff")
        conditions.append(TableRow.key.between(start, end))
    return read_page(database, TableRow, window, *conditions, size_bytes=lambda row: len(row.document), few=bool(key))


def find(session: Session, name: Name) -> AppTable:
    own = (AppTable.tenant == name.tenant) & (AppTable.app == name.app)
    if table := session.scalar(select(AppTable).where(own, AppTable.name == name.table)):
        return table
    apps.existing(apps.find(session, name.tenant, name.app), name.app)
    others = session.scalars(select(AppTable.name).where(own)).all()
    hint = suggest(name.table, others) if others else "it defines none"
    raise NotFound(f'the app "{name.app}" has no table "{name.table}"; {hint}')


def _unreached(database: Database, tenant: str, app: str, table: str | None) -> dict[int, tuple[int, int]]:
    """For each table whose copy is behind: the change that it has reached, and its latest edit."""
    query = select(AppTable.serial, AppTable.reached_sequence, AppTable.edited_sequence).where(
        AppTable.tenant == tenant, AppTable.app == app, AppTable.reached_sequence < AppTable.edited_sequence
    )
    with database.read() as session:
        found = session.execute(query if table is None else query.where(AppTable.name == table))
        return {serial: (reached, edited) for serial, reached, edited in found}
