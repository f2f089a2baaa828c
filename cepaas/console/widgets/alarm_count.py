"""The unanswered alarms, in the header of every page. It also tells a screen reader of each new one."""

from itertools import takewhile

from nicegui import ui

from cepaas.console.api import Json, Refused
from cepaas.console.session import Session
from cepaas.console.widgets import alarms, live

ANNOUNCED_MAX = 3  # by name, of those that come at once

_News = tuple[dict[str, int], list[Json]]  # the unanswered of each severity, and the newest alarms


async def alarm_count(session: Session) -> None:
    if session.tenant and session.may("read"):
        count = _Count(session)
        await live.kept(count.fetch, count.show, seconds=2)


class _Count:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._known: set[str] | None = None
        with ui.link(target=session.link("alarms")) as self._link:
            ui.icon("o_notifications", size="18px")
            self._label = ui.label()
        self._announcement = ui.label().classes("sr-only").props("aria-live=assertive aria-atomic=true")

    async def fetch(self) -> _News | None:
        try:
            counts = (await self._session.api.get("alarm-counts"))["by_severity_and_state"]
            newest = await self._session.api.get("alarms", order="newest", limit=ANNOUNCED_MAX + 1)
        except Refused:
            return None
        return {severity: states["active"] for severity, states in counts.items()}, newest["items"]

    def show(self, news: _News | None) -> None:
        if news is None:  # which must not look like calm
            self._label.text, tone = "Alarms unknown", "warn"
        else:
            unanswered, newest = news
            self._label.text = f"{sum(unanswered.values()):,} unanswered"
            tone = next((each for severity, each in alarms.SEVERITY_TONES.items() if unanswered[severity]), "neutral")
            self._announce(newest)
        self._link.classes(replace=f"pill tone-{tone} !flex flex-nowrap items-center gap-1 !py-1 no-underline")
        self._link.props["aria-label"] = f"Alarms: {self._label.text}"

    def _announce(self, newest: list[Json]) -> None:
        known, self._known = self._known, {alarm["id"] for alarm in newest}
        if known is not None and (new := list(takewhile(lambda alarm: alarm["id"] not in known, newest))):
            named = [f"New {alarm['severity']} alarm: {alarms.name(alarm)}." for alarm in new[:ANNOUNCED_MAX]]
            # The time makes it news to the reader, even when the same alarm was the last to be raised.
            last = "And more." if len(new) > ANNOUNCED_MAX else f"Raised {self._session.time(new[0]['raised'])}."
            self._announcement.text = " ".join([*named, last])
