"""Lists come a page at a time, from either end. Each starts after a row, so changes meanwhile shift nothing."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm.interfaces import ORMOption

from cepaas.core import limits
from cepaas.store import Database
from cepaas.store.models import Listed
from cepaas.store.models.apps import TableRow

Row = TypeVar("Row", bound=Listed | TableRow)


class Window(NamedTuple):
    after: int  # a serial; 0 is before the first in the page's order
    limit: int
    cursor_after: Callable[[int], str] = str
    newest_first: bool = False


class Rows(NamedTuple, Generic[Row]):
    rows: list[Row]
    cursor: str | None  # of the next page, if there is one


def read_page(
    database: Database,
    model: type[Row],
    window: Window,
    *conditions: ColumnElement[bool],
    options: tuple[ORMOption, ...] = (),
    size_bytes: Callable[[Row], int] = lambda _: 0,
    keep: Callable[[Row], bool] | None = None,
    few: bool = False,
) -> Rows[Row]:
    """The rows in the window that meet the conditions, and `keep` if there is one. Large rows end a page early.

    `few` says that the conditions pick a few rows by an index. SQLite would rather walk them all in the page's order.
    """
    order = model.serial + 0 if few else model.serial
    query = select(model).where(*conditions).order_by(order.desc() if window.newest_first else order).options(*options)
    if window.after:
        query = query.where(order < window.after if window.newest_first else order > window.after)
    rows: list[Row] = []
    total_bytes = 0
    with (
        database.read() as session,
        session.scalars(query if keep else query.limit(window.limit + 1), execution_options={"yield_per": 16}) as found,
    ):
        for row in filter(keep, found):
            if len(rows) == window.limit or total_bytes >= limits.PAGE_BYTES_MAX:
                return Rows(rows, window.cursor_after(rows[-1].serial))
            rows.append(row)
            total_bytes += size_bytes(row)
    return Rows(rows, None)
