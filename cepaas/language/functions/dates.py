"""`time:` functions. Dates are in UTC, and are written with Java's pattern letters."""

import calendar
import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial

from cepaas.language.functions.signatures import Signature

PATTERN_CHARACTERS_MAX = 100
_DEFAULT = "yyyy-MM-dd HH:mm:ss.SSS"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_MONTHS_IN = {"year": 12, "quarter": 3, "month": 1}
_UNITS = (*_MONTHS_IN, "week", "day", "hour", "minute", "second")
_LETTERS = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
    "HH": "%H",
    "H": "%H",
    "hh": "%I",
    "h": "%I",
    "mm": "%M",
    "m": "%M",
    "ss": "%S",
    "s": "%S",
    "SSS": "%f",
    "EEEE": "%A",
    "EEE": "%a",
    "E": "%a",
    "a": "%p",
    "Z": "%z",
    "X": "%z",
    "XX": "%z",
    "XXX": "%z",
}


@lru_cache(maxsize=256)
def _pieces(pattern: str) -> tuple[tuple[str, str], ...]:
    """Pairs of pattern letters and plain text, of which one is empty."""
    if len(pattern) > PATTERN_CHARACTERS_MAX:
        raise ValueError(f"the date pattern has more than {PATTERN_CHARACTERS_MAX} characters; shorten it")
    found = re.findall(r"(([A-Za-z])\2*)|'([^']*)'|(.)", pattern, re.DOTALL)
    for letters, *_ in found:
        if letters and letters not in _LETTERS:
            raise ValueError(f'"{letters}" is not known in a date pattern; use {", ".join(_LETTERS)}, or quote it')
    return tuple((letters, "" if letters else quoted or plain or "'") for letters, _, quoted, plain in found)


def _read(value: str | int, pattern: str = _DEFAULT) -> datetime:
    if isinstance(value, int):
        return _EPOCH + value * _MILLISECOND
    form = "".join(_LETTERS.get(letters) or plain.replace("%", "%%") for letters, plain in _pieces(pattern))
    try:
        moment = datetime.strptime(value[: 2 * PATTERN_CHARACTERS_MAX], form)  # noqa: DTZ007
    except re.error:
        raise ValueError("the pattern names a field twice") from None
    if not any(letters.startswith("y") for letters, _ in _pieces(pattern)):
        moment = moment.replace(year=1970)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _field(moment: datetime, letters: str) -> str:
    if letters == "SSS":
        return f"{moment.microsecond // 1000:03}"
    if letters.startswith("X"):
        return "Z"
    text = moment.strftime(_LETTERS[letters])
    return str(int(text)) if len(letters) == 1 and text.isdigit() else text


def _write(moment: datetime, pattern: str) -> str:
    return "".join(plain or _field(moment, letters) for letters, plain in _pieces(pattern))


def _format(value: str | int, pattern: str, source: str = _DEFAULT) -> str:
    return _write(_read(value, source), pattern)


def _milliseconds(value: str | int, pattern: str = _DEFAULT) -> int:
    return (_read(value, pattern) - _EPOCH) // _MILLISECOND


def _unit(name: str) -> str:
    if name.lower() not in _UNITS:
        raise ValueError(f'there is no unit "{name[:40]}"; use one of {", ".join(_UNITS)}')
    return name.lower()


def _extract(unit: str, value: str | int, pattern: str = _DEFAULT) -> int:
    moment, unit = _read(value, pattern), _unit(unit)
    if unit == "week":
        return moment.isocalendar().week
    return (moment.month + 2) // 3 if unit == "quarter" else int(getattr(moment, unit))


def _add(value: str | int, count: int, unit: str, pattern: str = _DEFAULT) -> str:
    """As in Siddhi, milliseconds give milliseconds, but as text."""
    moment, unit = _read(value, pattern), _unit(unit)
    if unit in _MONTHS_IN:
        year, month = divmod(moment.year * 12 + moment.month - 1 + count * _MONTHS_IN[unit], 12)
        moment = moment.replace(year, month + 1, min(moment.day, calendar.monthrange(year, month + 1)[1]))
    else:
        moment += timedelta(**{unit + "s": count})
    return _write(moment, pattern) if isinstance(value, str) else str((moment - _EPOCH) // _MILLISECOND)


def _subtract(value: str | int, count: int, unit: str, pattern: str = _DEFAULT) -> str:
    return _add(value, -count, unit, pattern)


def _days_between(value: str | int, other: str | int, pattern: str = _DEFAULT, other_pattern: str = _DEFAULT) -> int:
    return int((_read(value, pattern) - _read(other, other_pattern)) / timedelta(days=1))


def _as(target: str, value: str | int, source: str = _DEFAULT) -> str:
    return _format(value, target, source)


SIGNATURES = (
    Signature("time:currentDate", "", "string", partial(_as, "yyyy-MM-dd"), takes_clock=True),
    Signature("time:currentTime", "", "string", partial(_as, "HH:mm:ss"), takes_clock=True),
    Signature("time:currentTimestamp", "", "string", partial(_as, "yyyy-MM-dd HH:mm:ss"), takes_clock=True),
    Signature("time:date", "string string?", "string", partial(_as, "yyyy-MM-dd"), {1: _pieces}),
    Signature("time:dateAdd", "string long string string?", "string", _add, {2: _unit, 3: _pieces}),
    Signature("time:dateAdd", "long long string", "string", _add, {2: _unit}),
    Signature("time:dateDiff", "string string string? string?", "int", _days_between, {2: _pieces, 3: _pieces}),
    Signature("time:dateDiff", "long long", "int", _days_between),
    Signature("time:dateFormat", "string string string?", "string", _format, {1: _pieces, 2: _pieces}),
    Signature("time:dateFormat", "long string", "string", _format, {1: _pieces}),
    Signature("time:dateSub", "string long string string?", "string", _subtract, {2: _unit, 3: _pieces}),
    Signature("time:dateSub", "long long string", "string", _subtract, {2: _unit}),
    Signature("time:dayOfWeek", "string string?", "string", partial(_as, "EEEE"), {1: _pieces}),
    Signature("time:extract", "string string string?", "int", _extract, {0: _unit, 2: _pieces}),
    Signature("time:extract", "long string", "int", lambda value, unit: _extract(unit, value), {1: _unit}),
    Signature("time:timestampInMilliseconds", "", "long", int, takes_clock=True),
    Signature("time:timestampInMilliseconds", "string string?", "long", _milliseconds, {1: _pieces}),
    Signature("time:utcTimestamp", "", "string", partial(_as, "yyyy-MM-dd HH:mm:ss"), takes_clock=True),
)
