"""Values over time. It is drawn as SVG, whose colours may be CSS variables, and so follows the theme by itself."""

from collections.abc import Sequence
from typing import NamedTuple

from nicegui import ui

from cepaas.console.api import Json
from cepaas.console.widgets import words

Point = tuple[int | float, object]  # Unix milliseconds and a value; one that is no number leaves a gap

POINTS_PER_LINE_MAX = 1000  # more are thinned, keeping every peak and dip
_DOTTED_POINTS_MAX = 60
_MAGNITUDE_MAX = 1e300
_COLOURS = ("var(--accent)", "var(--warn)", "var(--good)", "var(--soft)")
_AXIS_LABEL = {"color": "var(--soft)", "fontSize": 11, "hideOverlap": True}


class Series(NamedTuple):
    name: str
    points: Sequence[Point]  # in order of time
    marked: Sequence[Point] = ()  # stand out, as evidence does


class TimeChart:
    """`label` is what a screen reader says. `show` changes it in place. Times are in the browser's zone."""

    def __init__(self, label: str, *, height: int = 200, from_zero: bool = False, filled: bool = False) -> None:
        self._from_zero = from_zero
        self._filled = filled
        self.element = ui.echart({"series": []}, renderer="svg").classes("w-full min-w-0").style(f"height: {height}px")
        self.element.props.update({"role": "img", "aria-label": label})

    def show(
        self,
        series: Sequence[Series],
        *,
        period: tuple[int, int] | None = None,
        moment: tuple[int, str] | None = None,
    ) -> None:
        """`period` fixes the ends of the time axis. `moment` is a time to draw a line at, and a fixed word for it."""
        lines = [_line(each, _COLOURS[number % len(_COLOURS)]) for number, each in enumerate(series)]
        for line in lines if self._filled else ():
            line.update(areaStyle={"opacity": 0.12}, showSymbol=False)
        if moment and lines:
            lines[0]["markLine"] = _rule(*moment)
        since, until = period or (None, None)
        several = len(series) > 1
        self.element.options.update(
            animation=False,
            textStyle={"fontFamily": "Roboto, sans-serif"},
            grid={"left": 48, "right": 24, "top": 32 if several else 20, "bottom": 24},
            legend={"show": several, "top": 0, "right": 16, "icon": "circle", "textStyle": {"color": "var(--soft)"}},
            tooltip={
                "trigger": "axis",
                "confine": True,
                "backgroundColor": "var(--card)",
                "borderColor": "var(--line)",
                "textStyle": {"color": "var(--ink)"},
            },
            xAxis={
                "type": "time",
                "min": since,
                "max": until,
                "axisLabel": _AXIS_LABEL,
                "axisLine": {"onZero": False, "lineStyle": {"color": "var(--edge)"}},
            },
            yAxis={
                "type": "value",
                "scale": not self._from_zero,
                "splitNumber": 3,
                "axisLabel": _AXIS_LABEL,
                "splitLine": {"lineStyle": {"color": "var(--line)"}},
            },
            series=lines,
        )
        self.element.update()


def number(value: object) -> float | None:
    """Where a value lies on an axis. Devices also send numbers in quotes, and true and false."""
    if not isinstance(value, int | float | str):
        return None
    try:
        place = float(value)
    except (ValueError, OverflowError):
        return None
    return place if abs(place) < _MAGNITUDE_MAX else None


def thinned(points: Sequence[Point]) -> Sequence[Point]:
    """The lowest and the highest of each run of neighbours, and its first gap: an average would hide a short dip."""
    if len(points) <= POINTS_PER_LINE_MAX:
        return points
    size = -(-3 * len(points) // POINTS_PER_LINE_MAX)
    kept: set[int] = set()
    for start in range(0, len(points), size):
        run = [(number(value), index) for index, (_, value) in enumerate(points[start : start + size], start)]
        kept.update([index for place, index in run if place is None][:1])
        if placed := [each for each in run if each[0] is not None]:
            kept.update((min(placed)[1], max(placed)[1]))
    return [points[index] for index in sorted(kept)]


def _line(series: Series, colour: str) -> Json:
    marked = [{"coord": [ms, place]} for ms, value in series.marked if (place := number(value)) is not None]
    return {
        "type": "line",
        "name": series.name,
        # The third dimension is the value as it was sent, for the tooltip.
        "dimensions": [{"type": "time"}, {"type": "float"}, {"type": "ordinal"}],
        "encode": {"x": 0, "y": 1, "tooltip": [2]},
        "data": [[ms, number(value), words.value(value)] for ms, value in thinned(series.points)],
        "color": colour,
        "lineStyle": {"width": 1.75},
        "symbol": "circle",
        "symbolSize": 4,
        "showSymbol": len(series.points) <= _DOTTED_POINTS_MAX,
        "emphasis": {"disabled": True},  # it would brighten the colour, which it cannot read
        "markPoint": {
            "data": marked,
            "silent": True,
            "symbol": "circle",
            "symbolSize": 10,
            "itemStyle": {"color": "var(--bad)", "borderColor": "var(--card)", "borderWidth": 1.5},
        },
    }


def _rule(ms: int, word: str) -> Json:
    return {
        "data": [{"xAxis": ms}],
        "silent": True,
        "symbol": "none",
        "lineStyle": {"color": "var(--bad)", "type": "dashed"},
        "label": {"formatter": word, "color": "var(--bad)", "fontSize": 11},
    }
