"""The list of devices, and the ways to narrow it."""

from functools import partial
from typing import Any

from nicegui import ui

from cepaas.console.api import Json
from cepaas.console.frame import page
from cepaas.console.pages.devices import describing, enrolling, importing, scanning, wording
from cepaas.console.pages.devices.places import PlaceTree
from cepaas.console.session import Session
from cepaas.console.widgets import blocks
from cepaas.console.widgets.listing import Cell, Column, Listing

_TYPING_MS = 250
_STATES = {"Any": {}, "Online": {"online": True}, "Offline": {"online": False}, "Suspended": {"suspended": True}}


@page("/t/{tenant}/devices", "Devices")
async def devices(session: Session, q: str = "", group: str = "", state: str = "") -> None:
    await _Fleet(session).draw(q, group, state.capitalize())


class _Fleet:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._tree = PlaceTree(session, self._narrow)

    async def draw(self, words: str, group: str, state: str) -> None:
        with blocks.heading("Devices", "Whatever sends readings: gateways, meters and phones."):
            self._draw_buttons()
        with ui.row().classes("w-full items-center gap-2"):
            self._words = _box("Search", words, "grow basis-40").props('placeholder="Name, id, owner, place, sensor"')
            self._state = ui.select(list(_STATES), label="State", value=state if state in _STATES else "Any")
            self._ownership = ui.select({"": "Any", **wording.OWNERSHIPS}, label="Ownership", value="")
            self._group, self._tag = _box("Group", group, "w-32"), _box("Tag", "", "w-32")
        self._state.classes("w-32")
        self._ownership.classes("w-40")
        with ui.element().classes("w-full flex flex-nowrap flex-col lg:flex-row items-start gap-4"):
            await self._tree.draw()
            with ui.element().classes("w-full min-w-0"):
                self._listing = await Listing(self._fetch, self._columns(), self._draw_empty).start()
        for control in (self._words, self._state, self._ownership, self._group, self._tag):
            control.on_value_change(self._narrow)

    def _draw_buttons(self) -> None:
        session = self._session
        if session.may("enroll") and session.me["kind"] == "user":
            blocks.button("Enroll by code", partial(enrolling.ask_for_code, session), icon="pin")
        if session.may("manage"):
            blocks.button("Show QR code", partial(scanning.offer, session), icon="qr_code_2")
            blocks.button("Import CSV", partial(importing.ask_for_file, session), icon="upload_file")
            blocks.button("Add device", partial(describing.add, session), icon="add", primary=True)

    def _columns(self) -> list[Column]:
        def name(device: Json) -> Cell:
            link = self._session.link("devices", device["id"])
            return Cell(device["name"] or device["id"], link, note=device["id"] if device["name"] else "")

        def state(device: Json) -> Cell:
            word, tone = wording.state(device)
            return Cell(word, tone=tone)

        return [
            Column("Device", name),
            Column("State", state),
            Column("Where", wording.whereabouts),
            Column("Groups", lambda device: ", ".join(device["groups"])),
            Column("Battery", wording.battery, "number"),
            Column("Last seen", lambda device: self._session.time(device["last_seen"]), "number"),
        ]

    def _filters(self) -> Json:
        typed = {"q": self._words, "group": self._group, "tag": self._tag, "ownership": self._ownership}
        given = {name: text for name, box in typed.items() if (text := (box.value or "").strip())}
        return given | _STATES[self._state.value] | self._tree.chosen

    async def _fetch(self, **window: Any) -> Any:
        return await self._session.api.get("devices", order="newest", **self._filters(), **window)

    async def _narrow(self) -> None:
        await self._listing.restart()

    def _draw_empty(self) -> None:
        if self._filters():
            blocks.empty("search_off", "No device matches", "Try fewer words, or clear a filter.")
        elif self._session.may("manage"):
            blocks.empty("sensors", "No devices yet", "Add one and try its command, or import your whole fleet.")
        else:
            blocks.empty("sensors", "No devices yet", "They appear here once an admin has added them.")


def _box(label: str, value: str, classes: str) -> ui.input:
    return ui.input(label, value=value).props(f"clearable debounce={_TYPING_MS} maxlength=200").classes(classes)
