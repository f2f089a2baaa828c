"""What has happened to an alarm, and who did it."""

from nicegui import ui

from cepaas.console.api import Json
from cepaas.console.session import Session
from cepaas.console.widgets import blocks

_BY_THE_SERVER = {
    "event": "Cleared by an event",
    "quiet": "Cleared: it had stopped repeating",
    "erased": "Cleared: its data was erased",
    "unanswered": "Escalated: nobody had answered",
    "snooze_ended": "Escalated: the snooze ended",
    "user_left": "Unassigned: its assignee can no longer handle alarms",
}


def draw(session: Session, changes: Json) -> None:
    """`changes` is a page, newest first."""
    with ui.element("ol").classes("timeline"):
        for change in changes["items"]:
            with ui.element("li").classes("urgent" if change["kind"] in ("raised", "escalated") else ""):
                if change["event"]:
                    ui.link(_sentence(session, change), session.link("events", change["event"]))
                else:
                    ui.label(_sentence(session, change))
                ui.label(" · ".join(filter(None, (session.time(change["at"]), change["by"])))).classes("soft text-xs")
                if change["text"]:
                    blocks.text("blockquote", change["text"])
    if changes["next"]:
        ui.label(f"These are the latest {len(changes['items'])}. The API lists them all.").classes("soft text-xs")


def _sentence(session: Session, change: Json) -> str:
    if change["reason"] in _BY_THE_SERVER:
        return _BY_THE_SERVER[change["reason"]]
    if change["kind"] == "assigned":
        return f"Assigned to {change['assignee']}" if change["assignee"] else "Unassigned"
    if change["kind"] == "snoozed":
        return f"Snoozed until {session.time(change['until'])}"
    return str(change["kind"]).capitalize()
