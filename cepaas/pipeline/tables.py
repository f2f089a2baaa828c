"""An app's tables as data: edited over the API, kept while the app is stopped, and erased from."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cepaas.engine import Event
from cepaas.engine.events import ORIGIN, TS, VALUES
from cepaas.engine.tables import Rows
from cepaas.language.plan import App, Table, is_hidden
from cepaas.pipeline import origins
from cepaas.queue.records import EditTable

Saved = dict[str, list[Sequence[Any]]]  # each table's rows, as a time and then the values


def declared(app: App) -> dict[str, Table]:
    tables = (query.source for query in app.queries if isinstance(query.source, Table))
    return {table.schema.name: table for table in tables if not is_hidden(table.schema.name)}


def apply(edit: EditTable, rows: Rows, ts_ms: int) -> None:
    """A row that keeps its key keeps its place. One that the edit would not change is left alone."""
    given = [_row(rows, ts_ms, values) for values in edit.rows]
    if edit.action == "delete":
        rows.delete({serial for row in given if (serial := rows.with_key_of(row)) is not None})
        return
    if edit.action == "replace":
        rows.delete(rows.all.keys() - set(map(rows.with_key_of, given)))
    for row in given:
        if (serial := rows.with_key_of(row)) is None:
            rows.insert(row)
        elif (old := rows.all[serial])[ORIGIN] or repr(old[VALUES:]) != repr(row[VALUES:]):  # `1 == True` in an object
            rows.replace(serial, row)


def lasting(app: App) -> list[Table]:
    """Those that keep their rows when the app stops. One that queries write is emptied like the rest of their state:
    they may have been cut off halfway, at a point that no replay would find again."""
    written = {query.write.table.schema.name for query in app.queries if query.write}
    return [table for name, table in declared(app).items() if name not in written]


def after_stop(app: App, tables: Mapping[str, Rows]) -> dict[str, Rows]:
    kept = lasting(app)
    return {name: rows if rows.table in kept else _empty(rows.table) for name, rows in tables.items()}


def dump(tables: Mapping[str, Rows]) -> Saved:
    """Of a stopped app, whose rows all come from edits and so have no evidence."""
    return {name: [(row[TS], *row[VALUES:]) for row in rows.all.values()] for name, rows in tables.items()}


def load(app: App, saved: Saved) -> dict[str, Rows]:
    tables = {name: _empty(table) for name, table in declared(app).items()}
    for name, rows in tables.items():
        for ts_ms, *values in saved.get(name, ()):
            rows.insert(_row(rows, ts_ms, values))
    return tables


def carry(old: Mapping[str, Rows], new: Mapping[str, Rows]) -> None:
    """Fill the tables that are defined as they were."""
    for name in old.keys() & new.keys():
        if old[name].table == new[name].table:
            for row in old[name].all.values():
                new[name].insert(row)


def erase(rows: Rows, device: str | None) -> None:
    """Delete the rows that were made of this device's readings alone or, with None, all of them."""
    rows.delete([serial for serial, row in rows.all.items() if device is None or _only_from(row[ORIGIN], device)])


def _only_from(evidence: Iterable[Event | None], device: str) -> bool:
    readings = [event for event in evidence if event and event[ORIGIN] != origins.ERASED]
    return bool(readings) and all(origins.names(reading, device) for reading in readings)


def _row(rows: Rows, ts_ms: int, values: Iterable[Any]) -> Event:
    return (rows.table.schema.name, ts_ms, (), *values)


def _empty(table: Table) -> Rows:
    return Rows(table, lambda _: None)  # no edit repeats a key
