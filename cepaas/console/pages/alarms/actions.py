"""What people do about one alarm."""

from collections.abc import Awaitable, Callable
from datetime import datetime, time, timedelta
from functools import partial

from cepaas.console.api import Json, Refused
from cepaas.console.session import Session
from cepaas.console.widgets import blocks, dialogs
from cepaas.console.widgets.dialogs import Field

SNOOZE_MINUTES = 15  # that the form suggests
ASSIGNEES_MAX = 10_000


class Actions:
    """Buttons, of which `follow` leaves those that apply."""

    def __init__(self, session: Session, alarm: Json, changed: Callable[[], Awaitable[None]]) -> None:
        self._session = session
        self._alarm = alarm
        self._changed = changed
        self._acknowledge = blocks.button("Acknowledge", partial(self._post, "acknowledge"), icon="done", primary=True)
        self._acknowledge.props("aria-keyshortcuts=A")
        self._while_open = [
            blocks.button("Assign", self._ask_whom, icon="person"),
            blocks.button("Snooze", self._ask_how_long, icon="snooze"),
            blocks.button("Clear", self._ask_to_clear, icon="task_alt"),
        ]
        blocks.button("Comment", self._ask_what, icon="chat_bubble_outline")

    def follow(self, alarm: Json) -> None:
        self._alarm = alarm
        self._acknowledge.visible = self._acknowledge.enabled = alarm["state"] in ("active", "snoozed")
        for button in self._while_open:
            button.visible = alarm["state"] != "cleared"

    async def _post(self, action: str, body: Json | None = None) -> None:
        await self._session.api.post("alarms", self._alarm["id"], action, body=body)
        await self._changed()

    async def _ask_whom(self) -> None:
        users = await self._session.api.items("alarm-assignees", most=ASSIGNEES_MAX)
        names = {user["name"]: " · ".join(filter(None, (user["full_name"], user["name"]))) for user in users}
        likely = next((each for each in (self._alarm["assignee"], self._session.me["id"]) if each in names), None)
        field = Field("user", "Person", likely, choices=names, hint="Empty leaves it with nobody.", required=False)
        about = "Assigning is not an answer: it goes on escalating until somebody acknowledges it."
        dialogs.form("Assign this alarm", [field], partial(self._post, "assign"), "Assign", about=about)

    def _ask_how_long(self) -> None:
        async def snooze(values: Json) -> None:
            await self._post("snooze", {"until": next_time(values["until"], now()).isoformat()})

        now = partial(datetime.now, self._session.zone)
        soon = self._session.local(now().timestamp() * 1000 + SNOOZE_MINUTES * 60_000)
        field = Field("until", "Until", f"{soon:%H:%M}", hint=f"A time such as {soon:%H:%M}, or {soon:%Y-%m-%d %H:%M}.")
        about = "It then needs an answer again, unless it has been acknowledged or cleared."
        dialogs.form("Snooze this alarm", [field], snooze, "Snooze", about=about)

    def _ask_what(self) -> None:
        field = Field("text", "Comment", kind="lines")
        dialogs.form("Comment on this alarm", [field], partial(self._post, "comments"), "Add")

    def _ask_to_clear(self) -> None:
        about = "It leaves the list. If the cause is still there, the next event raises a new alarm."
        dialogs.form("Clear this alarm?", (), lambda _: self._post("clear"), "Clear", about=about)


def next_time(typed: str, now: datetime) -> datetime:
    """A time of day is the next one to come, unless it has only just passed: a slip must not silence a whole day."""
    try:
        if "-" in typed[:5]:
            moment = datetime.fromisoformat(typed)
            return moment.replace(tzinfo=moment.tzinfo or now.tzinfo)
        hours, minutes = typed.replace(".", ":").split(":")
        today = datetime.combine(now, time(int(hours), int(minutes)), now.tzinfo)
    except (ValueError, OverflowError):
        raise Refused(
            422, {"detail": "write a time on the 24-hour clock, such as 14:30, or 2026-03-01 14:30"}
        ) from None
    moment = today if today > now else today + timedelta(days=1)
    if moment - now > timedelta(hours=12) and moment != today:
        raise Refused(422, {"detail": f"{today:%H:%M} has passed; for tomorrow, write {moment:%Y-%m-%d %H:%M}"})
    return moment
