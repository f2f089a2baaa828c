from collections.abc import Callable, Iterator
from typing import TypeVar

from sqlalchemy import ColumnElement, SQLColumnExpression, func, select

from cepaas.core import limits
from cepaas.core.history.filters import Filter
from cepaas.core.paging import Rows, Window, read_page
from cepaas.store import Database, history
from cepaas.store.models import StoredDeadLetter, StoredEvent
from cepaas.store.models.history import Recorded

Row = TypeVar("Row", bound=Recorded)


def events(database: Database, tenant: str, window: Window, wanted: Filter, app: str) -> Rows[StoredEvent]:
    """An empty `app` matches all."""
    # Adding 0 keeps the planner to an index that is in the order of the pages.
    conditions = [StoredEvent.tenant == tenant, history.EVENT_NOT_ERASED, *_during(StoredEvent.ts_ms + 0, wanted)]
    if app:
        conditions.append(StoredEvent.app == app)
    if wanted.stream:
        conditions.append(StoredEvent.stream == wanted.stream)
    if wanted.device:
        conditions.append(history.may_cite(wanted.device))
    if wanted.since_ms is not None and not window.after and not window.newest_first:
        if (first := _first_event(database, tenant, wanted)) is None:
            return Rows([], None)
        window = window._replace(after=first - 1)
    return read_page(
        database,
        StoredEvent,
        window,
        *conditions,
        size_bytes=lambda event: len(event.document),
        keep=(lambda event: history.cites(event.document, wanted.device)) if wanted.device else None,
    )


def dead_letters(database: Database, tenant: str, window: Window, wanted: Filter) -> Rows[StoredDeadLetter]:
    model = StoredDeadLetter
    conditions = [model.tenant == tenant, history.LETTER_NOT_ERASED, *_during(model.ts_ms, wanted)]
    if wanted.stream:
        conditions.append(model.stream == wanted.stream)
    if wanted.device:
        conditions.append(model.device == wanted.device)
    return read_page(database, model, window, *conditions, size_bytes=lambda letter: len(letter.payload))


def every(database: Database, model: type[Row], page_at: Callable[[Window], Rows[Row]]) -> Iterator[Row]:
    """The rows of all pages, but none that is stored meanwhile, or a busy tenant's would never end."""
    with database.read() as session:
        last = session.scalar(select(func.max(model.serial))) or 0
    cursor: str | None = "0"
    while cursor is not None and int(cursor) < last:
        rows, cursor = page_at(Window(int(cursor), limits.PAGE_ITEMS_MAX))
        yield from (row for row in rows if row.serial <= last)


def _during(ts_ms: SQLColumnExpression[int], wanted: Filter) -> Iterator[ColumnElement[bool]]:
    if wanted.since_ms is not None:
        yield ts_ms >= wanted.since_ms
    if wanted.until_ms is not None:
        yield ts_ms < wanted.until_ms


def _first_event(database: Database, tenant: str, wanted: Filter) -> int | None:
    """Where a period starts, from the index of times. Events on their readings' own time are stored in any order."""
    first = select(func.min(StoredEvent.serial + 0))
    with database.read() as session:
        return session.scalar(first.where(StoredEvent.tenant == tenant, *_during(StoredEvent.ts_ms, wanted)))
