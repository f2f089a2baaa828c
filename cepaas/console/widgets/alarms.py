"""How alarms are named and ordered, wherever they are shown."""

from typing import Any

from cepaas.console.api import Api, Json
from cepaas.console.widgets.blocks import Tone

SEVERITY_TONES: dict[str, Tone] = {"critical": "bad", "warning": "warn", "info": "info"}  # the gravest first
STATE_WORDS = {"active": "unanswered", "acknowledged": "acknowledged", "snoozed": "snoozed", "cleared": "cleared"}

_OPEN_STATES = ("active", "acknowledged", "snoozed")
_GROUPS = [(state, severity) for state in _OPEN_STATES for severity in SEVERITY_TONES]


def whose(alarm: Json) -> str | None:
    return "too many keys to list" if alarm["overflow"] else alarm["key"]


def name(alarm: Json) -> str:
    return alarm["title"] if whose(alarm) is None else f"{alarm['title']} · {whose(alarm)}"


async def urgent_first(
    api: Api, *, limit: int, cursor: str | None, state: str = "open", severity: str = "", **wanted: Any
) -> Json:
    """A page of open alarms: the unanswered first, then the gravest, then the newest.

    Its cursor is the number of a group, and the API's cursor within that.
    """
    counts = (await api.get("alarm-counts"))["by_severity_and_state"]
    first, _, within = (cursor or "0:").partition(":")
    found: dict[str, Json] = {}  # one may change its state between two requests
    for number, (its_state, its_severity) in list(enumerate(_GROUPS))[int(first) :]:
        if counts[its_severity][its_state] and state in ("open", its_state) and severity in ("", its_severity):
            room = limit - len(found)
            place = {"cursor": within if number == int(first) else None, "limit": room or 1, "order": "newest"}
            page = await api.get("alarms", state=its_state, severity=its_severity, **place, **wanted)
            found |= {alarm["id"]: alarm for alarm in page["items"][:room]}
            if page["items"] and not room:
                return {"items": list(found.values()), "next": f"{number}:"}
            if page["next"]:
                return {"items": list(found.values()), "next": f"{number}:{page['next']}"}
    return {"items": list(found.values()), "next": None}
