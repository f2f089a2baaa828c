"""Finds what is worth a chart in a device's readings, which follow no schema.

A gateway may carry a whole ward, and two patients must never share a line.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cepaas.console.api import Json
from cepaas.console.widgets import charts, words
from cepaas.console.widgets.charts import Point, Series
from cepaas.formats.identifiers import names_somebody

LINES_MAX = 4  # on one chart
_DISTINCT_MAX = 100  # an id that has not repeated in more readings than this is the reading's own
_LATEST_CHARACTERS_MAX = 24
_UNITS_MS = (1000, 1, 1e-3, 1e-6)  # in which a device may give a Unix time
_MONTH_MS = 31 * 86_400_000
_BOOKKEEPING = frozenset({"id", "seq", "sequence", "ts", "time", "timestamp"})


class Quantity(NamedTuple):
    title: str
    unit: str | None
    series: list[Series]  # one for each subject, such as a patient, and named for them
    has_subjects: bool

    def lines(self, subject: str | None) -> list[Series]:
        """The subject's or, with none chosen, the first few. What is about nobody is always shown."""
        if subject is None or not self.has_subjects:
            return self.series[:LINES_MAX]
        return [line for line in self.series if line.name == subject]

    def latest(self, lines: Sequence[Series]) -> str:
        """With its unit, and whose it is."""
        if not lines:
            return ""
        line = max(reversed(lines), key=lambda each: each.points[-1][0])
        value = line.points[-1][1]
        shown = words.value(value)[:_LATEST_CHARACTERS_MAX]
        shown += f" {self.unit}" if self.unit and charts.number(value) is not None else ""
        return f"{line.name[:_LATEST_CHARACTERS_MAX]}: {shown}" if self.has_subjects else shown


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
        named = [field for field, sent in values.items() if _is_named(field, sent)]
        others = {field: sent for field, sent in values.items() if not _is_id(field, sent)}
        measured = sorted(field for field, sent in others.items() if _is_measured(field, sent, own[-1]["ts"]))
        subject = named or [field for field, sent in others.items() if field not in measured and _recurs(sent)]
        for field in measured:
            unit = units.get(field.casefold()) or (units.get(stream.casefold()) if len(measured) == 1 else None)
            yield (stream, field), Quantity(f"{stream} · {field}", unit, _series(own, field, subject), bool(subject))


def _is_id(field: str, sent: list[object]) -> bool:
    return names_somebody(field) and not any(isinstance(value, float) for value in sent)


def _is_named(field: str, sent: list[object]) -> bool:
    return _is_id(field, sent) and not _DISTINCT_MAX < len(sent) == len(set(map(words.value, sent)))


def _is_measured(field: str, sent: list[object], arrived_ms: int) -> bool:
    """Counters and times are not, and nor is an id that happens to be digits in quotes."""
    numbers = [number for value in sent if (number := charts.number(value)) is not None]
    if not numbers or field.casefold() in _BOOKKEEPING:
        return False
    if any(abs(numbers[-1] * unit_ms - arrived_ms) < _MONTH_MS for unit_ms in _UNITS_MS):
        return False
    return not any(isinstance(value, str) and value.startswith("0") and value[1:].isdigit() for value in sent)


def _recurs(sent: list[object]) -> bool:
    """Where no field's name says whose a reading is, text that differs and comes again may."""
    return all(isinstance(value, str) for value in sent) and 1 < len(set(sent)) <= len(sent) // 2


def _series(readings: Sequence[Json], field: str, subject: Sequence[str]) -> list[Series]:
    lines: dict[str, list[Point]] = defaultdict(list)
    for reading in readings:
        if field in (data := reading["data"]):
            name = " · ".join(_whose(part, data.get(part)) for part in subject) if subject else field
            lines[name].append((reading["ts"], data[field]))
    return [Series(name, points) for name, points in sorted(lines.items())]


def _whose(field: str, value: object) -> str:
    """A bare number would be taken for a reading."""
    return value if isinstance(value, str) else f"{field} {words.value(value)}"
