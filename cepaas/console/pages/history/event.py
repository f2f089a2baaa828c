"""The page of one complex event."""

from nicegui import ui

from cepaas.console.frame import page
from cepaas.console.session import Session
from cepaas.console.widgets import blocks, evidence


@page("/t/{tenant}/events/{event_id}", "Event")
async def one_event(session: Session, event_id: str) -> None:
    event = await session.api.get("events", event_id)
    about = f"{session.time(event['ts'], precise=True)} · {event['id']}"
    with blocks.heading(event["stream"], about, back=("History", session.link("history"))):
        if event["app"] == evidence.SERVER_APP and "alarm" in event["data"]:
            ui.link("Open the alarm", session.link("alarms", event["data"]["alarm"]["id"]))
    await evidence.explain(session, event)
