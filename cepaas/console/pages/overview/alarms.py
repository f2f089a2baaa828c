"""The few open alarms to look at first."""

from functools import partial
from itertools import product

from cepaas.console.api import Api, Json
from cepaas.console.session import Session
from cepaas.console.widgets import blocks
from cepaas.console.widgets.listing import Cell, Column, Listing

SHOWN = 5

_TONES: dict[str, blocks.Tone] = {"critical": "bad", "warning": "warn", "info": "info"}  # the gravest first
_STATES = {"active": "unanswered", "acknowledged": "acknowledged", "snoozed": "snoozed"}


async def most_urgent(session: Session) -> None:
    def what(alarm: Json) -> Cell:
        return Cell(alarm["title"], session.link("alarms", alarm["id"]), note=alarm["key"] or "")

    await Listing(
        partial(_fetch, session.api),
        [
            Column("Severity", lambda alarm: Cell(alarm["severity"], tone=_TONES[alarm["severity"]])),
            Column("Alarm", what, "w-full !max-w-0"),
            Column("Raised", lambda alarm: Cell(session.time(alarm["raised"]), note=_STATES[alarm["state"]]), "number"),
        ],
        lambda: blocks.empty("notifications", "No open alarms", "Those that queries raise appear here at once."),
        rows_per_page=SHOWN,
    ).start()


async def _fetch(api: Api, limit: int, cursor: None) -> Json:
    """Those that nobody has answered come first, then the gravest, then the newest."""
    counts = (await api.get("alarm-counts"))["by_severity_and_state"]
    found: dict[str, Json] = {}  # one may change its state between two requests
    for state, severity in product(_STATES, _TONES):
        if counts[severity][state] and (room := limit - len(found)):
            some = await api.get("alarms", state=state, severity=severity, order="newest", limit=room)
            found |= {alarm["id"]: alarm for alarm in some["items"]}
    return {"items": list(found.values()), "next": None}
