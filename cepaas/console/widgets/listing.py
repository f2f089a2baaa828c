"""A table of one of the API's lists: a page at a time, live, and changed in place so that the focus stays."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from nicegui import ui
from nicegui.events import GenericEventArguments

from cepaas.console.addresses import ROOT
from cepaas.console.api import Json
from cepaas.console.widgets import blocks, live

ROWS_PER_PAGE = 50
CELL_CHARACTERS_MAX = 400


class Cell(NamedTuple):
    text: str
    link: str | None = None  # from `Session.link`
    tone: blocks.Tone | None = None  # makes it a pill
    note: str = ""  # a quieter second line


class Column(NamedTuple):
    title: str
    cell: Callable[[Json], object]  # a `Cell`, or anything to show as text
    classes: str = ""  # "mono", "wrap" or "number"


class RowAction(NamedTuple):
    label: str
    run: Callable[[Json], object]  # may be async; the table is refreshed after it
    offered: Callable[[Json], bool] = lambda _: True


# Values are bound, never spliced in, and so stay text.
_ROW = """
<tr :key="props.row.key">
  <td v-for="cell in props.row.cells" :class="cell.classes">
    <a v-if="cell.link" :href="cell.link" class="nicegui-link font-medium">{{ cell.text }}</a>
    <span v-else :class="cell.tone && 'pill tone-' + cell.tone">{{ cell.text }}</span>
    <div v-if="cell.note" class="soft text-xs ellipsis">{{ cell.note }}</div>
  </td>
  <td v-if="props.row.actions" class="number">
    <q-btn v-for="label in props.row.actions" :key="label" :label="label" flat dense no-caps color="primary"
           class="px-2" @click="$parent.$emit('act', [props.row.key, label])" />
  </td>
</tr>
"""


class Listing:
    """`fetch(cursor=…, limit=…)` gives a page as the API does. `empty` draws what stands in for no rows."""

    def __init__(
        self,
        fetch: Callable[..., Awaitable[Json]],
        columns: Sequence[Column],
        empty: Callable[[], object],
        *,
        key: Callable[[Json], object] = lambda item: item["id"],
        actions: Sequence[RowAction] = (),
        rows_per_page: int = ROWS_PER_PAGE,
    ) -> None:
        self._fetch = partial(fetch, limit=rows_per_page)
        self._columns = columns
        self._draw_empty = empty
        self._key = key
        self._actions = {action.label: action for action in actions}
        self._items: dict[str, Json] = {}
        self._cursors: list[str | None] = [None]  # of this page, and those before it
        self._next: str | None = None
        self._restarts = 0

    async def start(self, seconds: float | None = 2) -> "Listing":
        titles = [(column.title, column.classes) for column in self._columns] + [("", "")] * bool(self._actions)
        headers = [
            {"name": str(number), "label": title, "align": "left", "headerClasses": "number" * ("number" in classes)}
            for number, (title, classes) in enumerate(titles)
        ]
        with ui.element().classes("listing"):
            self._table = ui.table(rows=[], columns=headers, row_key="key").props("flat hide-bottom")
            self._table.add_slot("body", _ROW)
            self._table.on("act", self._act)
            self._empty = ui.element()
            with ui.row().classes("justify-end items-center gap-2 p-2") as self._pager:
                self._place = ui.label().classes("soft")
                self._back = blocks.icon_button("chevron_left", "Previous page", partial(self._turn, forward=False))
                self._forth = blocks.icon_button("chevron_right", "Next page", partial(self._turn, forward=True))
        self._live = await live.kept(self._load, self._show, seconds)
        return self

    async def refresh(self) -> None:
        await self._live.refresh()

    async def restart(self) -> None:
        """Go back to the first page, as when a filter has changed."""
        self._cursors = [None]
        self._restarts += 1
        await self.refresh()

    async def _load(self) -> tuple[Json, int, int]:
        place = len(self._cursors), self._restarts
        return await self._fetch(cursor=self._cursors[-1]), *place

    def _show(self, loaded: tuple[Json, int, int]) -> None:
        page, number, _ = loaded
        self._items, self._next = {str(self._key(item)): item for item in page["items"]}, page["next"]
        self._table.rows = [self._row(key, item) for key, item in self._items.items()]
        self._table.visible = bool(self._items)
        self._pager.visible = number > 1 or self._next is not None
        self._place.text = f"Page {number}"
        self._back.enabled, self._forth.enabled = number > 1, self._next is not None
        self._empty.clear()
        if not self._items:
            with self._empty:
                self._draw_empty()

    def _row(self, key: str, item: Json) -> Json:
        offered = [label for label, action in self._actions.items() if action.offered(item)]
        cells = [_cell(column.cell(item), column.classes) for column in self._columns]
        return {"key": key, "cells": cells, "actions": offered if self._actions else None}

    async def _turn(self, *, forward: bool) -> None:
        if forward and self._next not in self._cursors:
            self._cursors.append(self._next)
        elif not forward and len(self._cursors) > 1:
            self._cursors.pop()
        await self.refresh()

    async def _act(self, event: GenericEventArguments) -> None:
        key, label = event.args
        if key in self._items and label in self._actions:
            await blocks.attempt(partial(self._actions[label].run, self._items[key]))
            await self.refresh()


def page_of(items: Sequence[Json], cursor: str | None, limit: int) -> Json:
    """Of a list that is held whole."""
    end = (start := int(cursor or 0)) + limit
    return {"items": items[start:end], "next": str(end) if end < len(items) else None}


async def fixed(items: Sequence[Json], columns: Sequence[Column], rows_per_page: int = ROWS_PER_PAGE) -> None:
    """A table of items that never change."""

    async def fetch(cursor: str | None, limit: int) -> Json:
        return page_of([item | {"row": number} for number, item in enumerate(items)], cursor, limit)

    def empty() -> None:
        ui.label("There are none.").classes("soft")

    await Listing(fetch, columns, empty, key=lambda item: item["row"], rows_per_page=rows_per_page).start(seconds=None)


def _cell(value: object, classes: str) -> dict[str, Any]:
    cell = value if isinstance(value, Cell) else Cell("" if value is None else str(value))
    text = cell.text if len(cell.text) <= CELL_CHARACTERS_MAX else f"{cell.text[:CELL_CHARACTERS_MAX]}…"
    link = cell.link and ROOT + cell.link
    return {"text": text, "link": link, "tone": cell.tone, "note": cell.note[:CELL_CHARACTERS_MAX], "classes": classes}
