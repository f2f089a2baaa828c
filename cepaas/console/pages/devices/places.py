"""The tree of locations, places, nodes and sensors. Only the branches that are open are fetched."""

import json
from collections.abc import Awaitable, Callable

from nicegui import ui

from cepaas.console.api import Json
from cepaas.console.session import Session
from cepaas.console.widgets import blocks, live

BRANCHES_MAX = 200  # under one parent
OPEN_MAX = 20  # each costs a request at each poll
POLL_SECONDS = 5

_LEVELS = ("location", "place", "node", "sensor")
_ROOT = "[]"  # a node's key is its path, as JSON
_HEADER = """
<span class="grow basis-0 ellipsis" :title="props.node.label">{{ props.node.label }}</span>
<span class="soft text-xs pl-2 whitespace-nowrap" :title="props.node.hint">{{ props.node.count }}</span>
"""


class PlaceTree:
    """It takes no room until a device has a location."""

    def __init__(self, session: Session, on_choice: Callable[[], Awaitable[None]]) -> None:
        self._session = session
        self._on_choice = on_choice

    @property
    def chosen(self) -> Json:
        """As the parameters of a search."""
        return dict(zip(_LEVELS, json.loads(self._tree.props["selected"] or _ROOT), strict=False))

    async def draw(self) -> None:
        with ui.element().classes("w-full lg:w-64 shrink-0") as self._holder, blocks.panel("Places") as actions:
            with actions:
                ui.label("online / all").classes("soft text-xs")
            self._tree = ui.tree([], on_select=self._on_choice, on_expand=lambda: self._live.refresh())
            self._tree.props("no-transition no-connectors no-selection-unset selected-color=primary")
            self._tree.classes("w-full max-h-56 lg:max-h-[70vh] overflow-y-auto").add_slot("default-header", _HEADER)
            self._tree.select(_ROOT)
            self._live: live.Live[list[Json]] = await live.kept(lambda: self._under([]), self._show, POLL_SECONDS)

    def _show(self, locations: list[Json]) -> None:
        self._holder.visible = bool(locations or self.chosen)
        self._tree.props["nodes"] = [{"id": _ROOT, "label": "Everywhere"}, *locations]

    async def _under(self, path: list[str]) -> list[Json]:
        page = await self._session.api.get("places", limit=BRANCHES_MAX, **dict(zip(_LEVELS, path, strict=False)))
        nodes = [await self._node([*path, branch["name"]], branch) for branch in page["items"]]
        return [*nodes, _remark(path, "Search to find the rest")] if page["next"] else nodes

    async def _node(self, path: list[str], branch: Json) -> Json:
        node = {
            "id": (key := json.dumps(path)),
            "label": branch["name"],
            "count": f"{branch['online']:,} / {branch['devices']:,}",
            "hint": f"{branch['online']:,} of {branch['devices']:,} online",
        }
        if len(path) == len(_LEVELS):
            return node
        if key in self._tree.props["expanded"][-OPEN_MAX:]:
            return node | {"children": await self._under(path) or [_remark(path, f"No {_LEVELS[len(path)]}s")]}
        return node | {"children": [_remark(path, "…")]}  # or it would have no arrow to open it by


def _remark(path: list[str], text: str) -> Json:
    return {"id": json.dumps([*path, None]), "label": text, "disabled": True}
