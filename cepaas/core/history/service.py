from collections.abc import Callable, Iterator
from typing import TypeVar

from sqlalchemy import ColumnElement, SQLColumnExpression, func, select

from cepaas.core import limits
from cepaas.core.errors import NotFound
from cepaas.core.history.filters import Filter
from cepaas.core.paging import Rows, Window, last_of_first, read_page
from cepaas.store import Database, history
from cepaas.store.models import StoredDeadLetter, StoredEvent
from cepaas.store.models.history import Recorded
from cepaas.store.searching import checksums, holds

Row = TypeVar("Row", bound=Recorded)

EVENTS_SEARCHED_MAX = 100_000  # for one page, which then ends early


def event(database: Database, tenant: str, event_id: str) -> StoredEvent:
    with database.read() as session:
        found = session.scalar(select(StoredEvent).filter_by(tenant=tenant, id=event_id))
    if found is None:
        raise NotFound(f'there is no event "{event_id}"; it may be older than the retention')
    if not found.stream:
        raise NotFound(f'the event "{event_id}" has been erased')
    return found


def events(database: Database, tenant: str, window: Window, wanted: Filter, app: str) -> Rows[StoredEvent]:
    """An empty `app` matches all. A page may be short, or empty, and still not be the last."""
    # One index is in the order of the pages. What it does not answer is searched for along it.
    indexed, searched = [StoredEvent.tenant == tenant], list(_during(StoredEvent.ts_ms + 0, wanted))
    if wanted.device:
        searched.append(holds(StoredEvent.devices, checksums([wanted.device])))
    if wanted.stream:
        indexed.append(StoredEvent.stream == wanted.stream)
    if app and wanted.stream:
        searched.append(StoredEvent.app + "" == app)
    elif app:
        indexed.append(StoredEvent.app == app)

    if (moved := _start_of_period(database, tenant, window, wanted)) is None:
        return Rows([], None)
    window = moved
    along = window.narrow(select(StoredEvent.serial).where(*indexed), StoredEvent.serial)
    edge = last_of_first(database, along, EVENTS_SEARCHED_MAX) if searched else None
    page = read_page(
        database,
        StoredEvent,
        window,
        *indexed,
        *searched,
        history.EVENT_NOT_ERASED,
        *([] if edge is None else [~window.beyond(StoredEvent.serial, edge)]),
        size_bytes=lambda event: len(event.document),
        keep=(lambda event: history.cites(event.document, wanted.device)) if wanted.device else None,
    )
    if page.cursor is None and edge is not None and _period_goes_on(database, tenant, window, wanted, edge):
        return Rows(page.rows, window.cursor_after(edge))
    return page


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


# Events on their readings' own time are stored in any order, so only the index of times knows where a period lies.
# Adding 0 to a serial keeps the planner to that index.


def _start_of_period(database: Database, tenant: str, window: Window, wanted: Filter) -> Window | None:
    """The window, moved past the events that come before the period's first. None if the period has no events."""
    if window.after or (wanted.until_ms if window.newest_first else wanted.since_ms) is None:
        return window
    start = func.max(StoredEvent.serial + 0) + 1 if window.newest_first else func.min(StoredEvent.serial + 0) - 1
    with database.read() as session:
        after = session.scalar(select(start).where(StoredEvent.tenant == tenant, *_during(StoredEvent.ts_ms, wanted)))
    return None if after is None else window._replace(after=after)


def _period_goes_on(database: Database, tenant: str, window: Window, wanted: Filter, edge: int) -> bool:
    if not (during := list(_during(StoredEvent.ts_ms, wanted))):
        return True
    further = select(StoredEvent.serial).where(StoredEvent.tenant == tenant, *during)
    order = StoredEvent.ts_ms if window.newest_first else StoredEvent.ts_ms.desc()  # the far end is the likeliest
    with database.read() as session:
        further = further.where(window.beyond(StoredEvent.serial + 0, edge)).order_by(order)
        return session.scalar(further.limit(1)) is not None
