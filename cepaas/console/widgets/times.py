"""A date and a time, typed in the browser's zone."""

from datetime import datetime, tzinfo

from nicegui import ui

from cepaas.console.api import Refused


def box(label: str, value: datetime | str = "") -> ui.input:
    text = value if isinstance(value, str) else f"{value:%Y-%m-%dT%H:%M}"
    return ui.input(label, value=text).props("type=datetime-local stack-label")


def instant(box: ui.input, zone: tzinfo) -> str:
    """As the API takes it."""
    try:
        moment = datetime.fromisoformat(box.value or "")
    except ValueError:
        raise Refused(422, {"detail": f'fill in "{box.label}" with a date and a time'}) from None
    return moment.replace(tzinfo=moment.tzinfo or zone).isoformat()
