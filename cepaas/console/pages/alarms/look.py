"""What the alarms' pages have in common."""

import time

from nicegui import ui

from cepaas.console.addresses import ROOT, STATIC
from cepaas.console.api import Json
from cepaas.console.session import Session
from cepaas.console.widgets import alarms, blocks, words


def add_style_and_keys() -> None:
    files = f"{ROOT}{STATIC}/alarms"
    ui.add_head_html(f'<link rel="stylesheet" href="{files}.css"><script src="{files}.js"></script>')


def state_tone(alarm: Json) -> blocks.Tone | None:
    """Only what still needs an answer has a colour."""
    return alarms.SEVERITY_TONES[alarm["severity"]] if alarm["state"] == "active" else None


def state_detail(session: Session, alarm: Json) -> str:
    match alarm["state"]:
        case "active":
            return f"escalated {words.count(alarm['escalations'], 'time')}" if alarm["escalations"] else ""
        case "acknowledged":
            return f"by {alarm['acknowledged_by']}"
        case "snoozed":
            return f"until {session.time(alarm['snoozed_until'])}"
    return f"by {alarm['cleared_by']}" if alarm["cleared_by"] else f"at {session.time(alarm['cleared'])}"


def age(session: Session, instant: str) -> str:
    """In whole minutes, so that a list is not redrawn every second."""
    minutes = int(time.time() - session.local(instant).timestamp()) // 60
    return f"{words.duration(minutes * 60_000)} ago" if minutes > 0 else "just now"
