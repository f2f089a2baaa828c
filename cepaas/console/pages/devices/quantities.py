"""Finds what is worth a chart in a device's readings, which follow no schema."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cepaas.console.api import Json
from cepaas.console.widgets import charts, words
from cepaas.console.widgets.charts import Point, Series

LINES_MAX = 4
_LATEST_CHARACTERS_MAX = 24
_UNITS_MS = (1000, 1, 1e-3, 1e-6)  # in which a device may give a Unix time
_MONTH_MS = 31 * 86_400_000
_BOOKKEEPING = frozenset({"id", "seq", "sequence", "ts", "time", "timestamp"})


class Quantity(NamedTuple):
    title: str
    latest: str  # with its unit and, if there are several lines, whose it is
    series: list[Series]


def quantities(readings: Sequence[Json], sensors: Sequence[Json]) -> Iterator[tuple[tuple[str, str], Quantity]]:
    """By stream and field. Readings are oldest first."""
    by_stream: dict[str, list[Json]] = defaultdict(list)
    for reading in readings:
        by_stream[reading["stream"]].append(reading)
    units = {sensor["id"].casefold(): sensor["unit"] for sensor in sensors}
    for stream, own in sorted(by_stream.items()):
        values: dict[str, list[object]] = defaultdict(list)
        for reading in own:
            for field, value in reading["data"].items():
                values[field].append(value)
        measured = sorted(field for field, sent in values.items() if _is_measured(field, sent, own[-1]["ts"]))
        subject = next((field for field, sent in values.items() if field not in measured and _names_few(sent)), None)
        for field in measured:
            unit = units.get(field.casefold()) or (units.get(stream.casefold()) if len(measured) == 1 else None)
            last = next(reading["data"] for reading in reversed(own) if field in reading["data"])
            latest = _latest(last[field], unit, last.get(subject))
            yield (stream, field), Quantity(f"{stream} · {field}", latest, _series(own, field, subject))


def _latest(value: object, unit: str | None, whose: str | None) -> str:
    shown = words.value(value)[:_LATEST_CHARACTERS_MAX]
    shown += f" {unit}" if unit and charts.number(value) is not None else ""
    return f"{whose[:_LATEST_CHARACTERS_MAX]}: {shown}" if whose else shown


def _is_measured(field: str, sent: list[object], arrived_ms: int) -> bool:
    """Counters and times are not, and nor is an id that happens to be digits in quotes."""
    numbers = [number for value in sent if (number := charts.number(value)) is not None]
    if not numbers or field.casefold() in _BOOKKEEPING:
        return False
    if any(abs(numbers[-1] * unit_ms - arrived_ms) < _MONTH_MS for unit_ms in _UNITS_MS):
        return False
    return not any(isinstance(value, str) and value.startswith("0") and value[1:].isdigit() for value in sent)


def _names_few(sent: list[object]) -> bool:
    """As a gateway's patients do, each of whom gets a line."""
    return all(isinstance(value, str) for value in sent) and 1 < len(set(sent)) <= min(LINES_MAX, len(sent) // 2)


def _series(readings: Sequence[Json], field: str, subject: str | None) -> list[Series]:
    lines: dict[str, list[Point]] = defaultdict(list)
    for reading in readings:
        if field in (data := reading["data"]):
            lines[data.get(subject, field)].append((reading["ts"], data[field]))
    return [Series(name, points) for name, points in sorted(lines.items())]
