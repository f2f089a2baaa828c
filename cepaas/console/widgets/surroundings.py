"""Charts of the readings around an event, with its evidence marked. They grow until their period is over."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

from nicegui import ui

from cepaas.console.api import Json
from cepaas.console.session import Session
from cepaas.console.widgets import blocks, charts, live, words
from cepaas.console.widgets.charts import Series, TimeChart

CHARTS_MAX = 8
RUNS_MAX = 12  # of a value that is no number
REFRESH_SECONDS = 3

_MARGINS = {30: "30 seconds", 300: "5 minutes", 3600: "1 hour", 86_400: "1 day"}
_STORED_SECONDS = 10  # after which a reading is surely in the raw history
_VALUE_CHARACTERS_MAX = 80


class _Line(NamedTuple):
    title: str
    about: str
    readings: list[tuple[int, object, bool]]  # each with its time, and whether it is cited

    @property
    def is_numeric(self) -> bool:
        return any(charts.number(value) is not None for _, value, _ in self.readings)


class Surroundings:
    def __init__(self, session: Session, event: Json) -> None:
        self._session = session
        self._event = event
        self._found: Json = {}
        self._margin = 0  # of what was found
        self._asked = 0.0
        self._layout: object = None
        self._parts: list[TimeChart | ui.element] = []

    @property
    def version_kept(self) -> bool:
        return bool(self._found["version_kept"])

    async def start(self, controls: ui.row) -> "Surroundings":
        await self._choose_margin()
        with controls:
            self._choice = ui.select(_MARGINS, label="Before and after", value=self._margin).classes("w-40")
        self._holder = ui.element().classes("grid grid-cols-1 gap-3 w-full")
        self._notes = ui.column().classes("gap-2 w-full")
        shown = await live.kept(self._fetch, self._show, REFRESH_SECONDS)
        self._choice.on_value_change(shown.refresh)
        return self

    async def _choose_margin(self) -> None:
        """The narrowest that shows something besides the evidence: a meter may report once an hour."""
        times = [self._event["ts"], *(each["ts"] for each in self._event["evidence"])]
        margins = [each for each in _MARGINS if each * 4000 >= max(times) - min(times)] or [max(_MARGINS)]
        for margin in margins:
            await self._load(margin)
            readings = [reading for series in self._found["series"] for reading in series["readings"]]
            if not all(each["cited"] for each in readings):
                return
            if not (self._found["series"] and self._found["complete"]) or self._found["evidence_not_stored"]:
                break
        if self._margin != margins[0]:
            await self._load(margins[0])

    async def _load(self, margin: int) -> None:
        asked = time.time()
        self._found = await self._session.api.get("events", self._event["id"], "surroundings", margin_seconds=margin)
        self._margin, self._asked = margin, asked

    async def _fetch(self) -> tuple[Json, bool]:
        """A longer period costs more, so it is read less often. Also says whether readings may yet be stored."""
        detected = self._event["timing"]["detected"] / 1e6
        may_grow = self._asked < detected + self._margin + _STORED_SECONDS
        is_fresh = self._asked < detected + _STORED_SECONDS
        is_due = time.time() - self._asked >= (1 if is_fresh else self._margin / 60)
        if self._choice.value != self._margin or (may_grow and is_due):
            await self._load(self._choice.value)
        return self._found, is_fresh

    def _show(self, answer: tuple[Json, bool]) -> None:
        found, is_fresh = answer
        lines = list(_lines(found))
        if (layout := [(line.title, line.about, line.is_numeric) for line in lines]) != self._layout:
            self._layout = layout
            with self._holder.clear():
                self._parts = list(map(_part, lines[:CHARTS_MAX]))
        latest = max([self._event["ts"], *(ms for line in lines for ms, _, _ in line.readings[-1:])])
        period = found["since"], min(found["until"], max(latest, round(self._asked * 1000)))
        for line, part in zip(lines, self._parts, strict=False):
            if isinstance(part, TimeChart):
                points = [(ms, value) for ms, value, _ in line.readings]
                cited = [(ms, value) for ms, value, is_cited in line.readings if is_cited]
                part.show([Series(line.title, points, cited)], period=period, moment=(self._event["ts"], "fired"))
            else:
                with part.clear():
                    self._draw_runs(line)
        with self._notes.clear():
            self._draw_notes(found, lines, is_fresh=is_fresh)

    def _draw_runs(self, line: _Line) -> None:
        """Where a chart would say nothing: each run of equal values or, of many, those nearest to the event."""
        same = groupby(line.readings, lambda reading: (words.value(reading[1]), reading[2]))
        runs = [([ms for ms, _, _ in run], value, cited) for (value, cited), run in same]
        nearest = sorted(runs, key=lambda run: (not run[2], abs(run[0][0] - self._event["ts"])))[:RUNS_MAX]
        for times, value, cited in sorted(nearest):
            with ui.column().classes("gap-0 items-start max-w-full"):
                text = value[:_VALUE_CHARACTERS_MAX] + (f", {len(times):,} times" if len(times) > 1 else "")
                blocks.pill(text, "bad" if cited else "neutral").classes("ellipsis max-w-full")
                ui.label(self._session.time(times[0]) + " · evidence" * cited).classes("soft text-xs px-2")
        if not runs:
            ui.label("No readings are stored for this period.").classes("soft")
        elif len(runs) > RUNS_MAX:
            ui.label(f"and {len(runs) - RUNS_MAX:,} more").classes("soft text-xs")

    def _draw_notes(self, found: Json, lines: list[_Line], *, is_fresh: bool) -> None:
        note = partial(blocks.notice, tone="neutral")
        if any(line.is_numeric for line in lines) and self._event["evidence"]:
            ui.label("The large red dots are the evidence. The line is all that was sent.").classes("soft text-xs")
        if not found["series"]:
            note("There is nothing to draw: the event does not say whose readings it is about.")
        if found["evidence_not_stored"] and not is_fresh:
            note("The raw history lacks some of these readings. Retention or an erasure may have removed them.")
        if not found["complete"] or len(lines) > CHARTS_MAX:
            note("There is more than can be drawn here. Some lines, or the readings furthest from it, are left out.")


def _lines(found: Json) -> Iterator[_Line]:
    for series in found["series"]:
        about = "  ·  ".join(
            filter(None, (words.fields(series["key"]), series["device"] and f"from {series['device']}"))
        )
        for name in series["measured"] or [None]:
            readings = [(each["ts"], each["data"].get(name, "sent"), each["cited"]) for each in series["readings"]]
            yield _Line(f"{series['stream']} · {name}" if name else series["stream"], about, readings)


def _part(line: _Line) -> TimeChart | ui.element:
    with ui.column().classes("gap-1 min-w-0"):
        with ui.row().classes("items-baseline gap-x-3 gap-y-0 w-full"):
            ui.label(line.title).classes("font-medium")
            ui.label(line.about).classes("soft text-xs ellipsis max-w-full")
        if line.is_numeric:
            return TimeChart(f"{line.title} around the event. The table of evidence has its values.", height=170)
        return ui.row().classes("gap-2 w-full")
