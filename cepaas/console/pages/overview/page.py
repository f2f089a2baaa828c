from nicegui import ui

from cepaas.console.api import Json
from cepaas.console.frame import page
from cepaas.console.pages.overview import alarms, notices
from cepaas.console.pages.overview.panels import Delays, Health, Tiles, Traffic
from cepaas.console.session import Session
from cepaas.console.widgets import blocks, live


@page("/t/{tenant}/overview", "Overview")
async def overview(session: Session) -> None:
    async def fetch() -> Json:
        return {**await session.api.get("overview"), "alarms": await session.api.get("alarm-counts")}

    def show(figures: Json) -> None:
        for part in parts:
            part.show(figures)

    blocks.heading("Overview")
    above = notices.Notices(session)
    tiles = Tiles(session)
    with ui.element().classes("grid w-full gap-4 grid-cols-1 min-[1200px]:grid-cols-[minmax(0,3fr)_minmax(0,2fr)]"):
        traffic = Traffic()
        with blocks.panel("Most urgent alarms") as actions:
            with actions:
                ui.link("All alarms", session.link("alarms"))
            await alarms.most_urgent(session)
        parts = (above, tiles, traffic, Delays(), Health())
    await live.kept(fetch, show, 2)
