"""A live chart of each quantity that a device sends."""

from datetime import datetime
from itertools import islice

from nicegui import ui

from cepaas.console.api import Json
from cepaas.console.pages.devices.quantities import Quantity, quantities
from cepaas.console.session import Session
from cepaas.console.widgets import blocks, live, words
from cepaas.console.widgets.charts import TimeChart

READINGS_MAX = 3000
CHARTS_MAX = 12
POLL_SECONDS = 2

_LAG_MS = 60_000  # by which the registry's last reading may trail the history
_HOUR_MS = 3_600_000
_PERIODS = {_HOUR_MS // 12: "5 minutes", _HOUR_MS: "1 hour", 24 * _HOUR_MS: "1 day", 7 * 24 * _HOUR_MS: "7 days"}


async def draw(session: Session, device_id: str) -> None:
    await _Charts(session, device_id).draw()


class _Card:
    def __init__(self, quantity: Quantity) -> None:
        with blocks.panel(quantity.title) as corner:
            with corner:
                self._latest = ui.label().classes("text-lg font-medium tabular-nums")
            self._chart = TimeChart(f"{quantity.title} over time", height=170)

    def show(self, quantity: Quantity) -> None:
        self._latest.text = quantity.latest
        self._chart.show(quantity.series)


class _Charts:
    """The period ends at the device's last reading, so one that has fallen silent shows how it ended."""

    def __init__(self, session: Session, device_id: str) -> None:
        self._session = session
        self._device_id = device_id
        self._readings: list[Json] = []  # oldest first
        self._held_period_ms = 0
        self._settled_ms = 0  # what arrived before this is held already
        self._cards: dict[tuple[str, str], _Card] = {}

    async def draw(self) -> None:
        with ui.row().classes("w-full items-center gap-x-4 gap-y-2"):
            self._period = ui.select(_PERIODS, label="Period", value=_HOUR_MS).classes("w-36")
            self._caption = ui.label().classes("soft grow")
            ui.link("All its history", self._session.link("history", device=self._device_id))
        self._grid = ui.element().classes("w-full grid gap-4 md:grid-cols-2")
        self._empty = ui.element().classes("contents")
        charts = await live.kept(self._fetch, self._show, POLL_SECONDS)
        self._period.on_value_change(charts.refresh)

    async def _fetch(self) -> tuple[list[Json], list[Json]]:
        device = await self._session.api.get("devices", self._device_id)
        period_ms = self._period.value
        if device["last_reading"] is None or period_ms != self._held_period_ms:
            self._readings, self._settled_ms, self._held_period_ms = [], 0, period_ms
        if device["last_reading"]:
            await self._catch_up(round(datetime.fromisoformat(device["last_reading"]["at"]).timestamp() * 1000))
        return self._readings, device["sensors"]

    async def _catch_up(self, last_ms: int) -> None:
        start_ms, end_ms = last_ms - self._held_period_ms, last_ms + _LAG_MS
        since_ms = min(max(start_ms, self._settled_ms), end_ms)
        new = await self._session.api.items(
            "readings", device=self._device_id, since=since_ms, until=end_ms, order="newest", most=READINGS_MAX
        )
        held = [reading for reading in self._readings if start_ms <= reading["ts"] < since_ms]
        self._readings = (held + new[::-1])[-READINGS_MAX:]
        self._settled_ms = max(new[0]["ts"] if new else since_ms, last_ms - _LAG_MS)

    def _show(self, fetched: tuple[list[Json], list[Json]]) -> None:
        readings, sensors = fetched
        found = dict(islice(quantities(readings, sensors), CHARTS_MAX + 1))
        shown = dict(islice(found.items(), CHARTS_MAX))
        if list(shown) != list(self._cards):
            with self._grid.clear():
                self._cards = {key: _Card(quantity) for key, quantity in shown.items()}
        for key, quantity in shown.items():
            self._cards[key].show(quantity)
        self._caption.text = self._describe(readings, has_more_charts=len(found) > len(shown))
        with self._empty.clear():
            if not readings:
                blocks.empty("show_chart", "No readings yet", "If it should have sent some, Messages says why not.")
            elif not shown:
                blocks.empty(
                    "notes", "Its readings hold no numbers", f"The latest: {words.fields(readings[-1]['data'])[:300]}"
                )

    def _describe(self, readings: list[Json], *, has_more_charts: bool) -> str:
        if not readings:
            return ""
        count = f"{'The latest ' * (len(readings) == READINGS_MAX)}{words.count(len(readings), 'reading')}"
        cut = f" Only the first {CHARTS_MAX} fields are charted." * has_more_charts
        return f"{count} up to {self._session.time(readings[-1]['ts'])}, by time of arrival.{cut}"
