"""The text that owners accept when they enroll a device, and who has accepted it."""

from functools import partial

from nicegui import ui

from cepaas.console.api import Json
from cepaas.console.session import Session
from cepaas.console.widgets import blocks, dialogs, live
from cepaas.console.widgets.dialogs import Field
from cepaas.console.widgets.listing import Cell, Column, Listing, RowAction


async def draw(session: Session) -> None:
    async def current() -> Json | None:
        return next(iter(await session.api.items("agreements", order="newest", most=1)), None)

    def draw_current(agreement: Json | None) -> None:
        if agreement is None:
            blocks.empty("gavel", "No agreement yet", "Once there is one, owners must accept it to enroll a device.")
        else:
            _draw_text(session, agreement)

    async def publish(values: Json) -> None:
        await session.api.post("agreements", body=values)
        await shown.refresh()

    async def write() -> None:
        field = Field("text", "Text", (await current() or {}).get("text"), "lines", hint="Plain text.")
        about = "Owners must accept it from now on. Devices that are enrolled stay so."
        dialogs.form("New version of the agreement", [field], publish, "Publish", about=about, wide=True)

    async def read(acceptance: Json) -> None:
        agreement = await session.api.get("agreements", acceptance["version"])
        with dialogs.dialog(f"What {acceptance['user']} accepted", wide=True) as dialog:
            _draw_text(session, agreement)
            blocks.button("Close", dialog.close, primary=True).classes("self-end")

    with blocks.panel("Policy agreement") as actions:
        if session.may("manage"):
            with actions:
                blocks.button("Write a new version", write, icon="edit")
        shown = await live.drawn(current, draw_current, 10)
    with blocks.panel("Accepted by"):
        await Listing(
            partial(session.api.get, "acceptances", order="newest"),
            [
                Column("User", lambda each: each["user"]),
                Column("Device", lambda each: Cell(each["device"], session.link("devices", each["device"]))),
                Column("Version", lambda each: each["version"], "number"),
                Column("Accepted", lambda each: session.time(each["accepted"])),
            ],
            lambda: ui.label("Nobody yet.").classes("soft"),
            key=lambda each: (each["device"], each["accepted"]),
            actions=[RowAction("Read", read)],
            rows_per_page=10,
        ).start(10)


def _draw_text(session: Session, agreement: Json) -> None:
    ui.label(f"Version {agreement['version']}, published {session.time(agreement['created'])}").classes("soft")
    ui.label(agreement["text"]).classes("whitespace-pre-wrap max-w-prose [overflow-wrap:anywhere]")
