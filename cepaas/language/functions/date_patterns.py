"""Reading and writing dates with Java's pattern letters, in English whatever the host's locale."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import pairwise

PATTERN_CHARACTERS_MAX = 100
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_NUMBERS: dict[str, Callable[[datetime], int]] = {
    "y": lambda moment: moment.year,
    "M": lambda moment: moment.month,
    "d": lambda moment: moment.day,
    "H": lambda moment: moment.hour,
    "h": lambda moment: moment.hour % 12 or 12,
    "m": lambda moment: moment.minute,
    "s": lambda moment: moment.second,
    "S": lambda moment: moment.microsecond // 1000,
}
_OFFSET = re.compile(r"Z|(?:UTC|GMT)(?![-+])|(?:UTC|GMT)?([-+])([0-9]{2})(?::?([0-5][0-9]))?")
_LETTERS = (*_NUMBERS, "E", "a", "X", "Z", "z")
_SLIPS = {"Y": "yyyy for the year", "D": "dd for the day of the month"}


@lru_cache(maxsize=256)
def pieces(pattern: str) -> tuple[tuple[str, str], ...]:
    """Pairs of pattern letters and plain text, of which one is empty."""
    if len(pattern) > PATTERN_CHARACTERS_MAX:
        raise ValueError(f"the date pattern has more than {PATTERN_CHARACTERS_MAX} characters; shorten it")
    found = re.findall(r"(([A-Za-z])\2*)|''|'((?:[^']|'')*)'|(.)", pattern, re.DOTALL)
    for letters, letter, *_ in found:
        if letters and letter not in _LETTERS:
            remedy = _SLIPS.get(letter) or f"one of {' '.join(_LETTERS)}"
            raise ValueError(f'"{letters}" is not known in a date pattern; use {remedy}, or quote it')
    return tuple((run, "" if run else quoted.replace("''", "'") or plain or "'") for run, _, quoted, plain in found)


def write(moment: datetime, pattern: str) -> str:
    return "".join(plain or _written(moment, letters) for letters, plain in pieces(pattern))


def read(text: str, pattern: str, zone: tzinfo = UTC) -> datetime:
    """As in Java, text after the pattern's end is ignored. Unlike there, 31 February is no date."""
    fields: dict[str, str] = {}
    parts, at = (*pieces(pattern), ("", "")), 0
    for (letters, plain), (following, _) in pairwise(parts):
        # One piece at a time, so that nothing backtracks.
        match = _shape(letters, plain, _is_number(following)).match(text, at)
        if match is None:
            raise ValueError("the text does not follow the pattern")
        fields[letters[:1]], at = match[0], match.end()

    year, hour = int(fields.get("y", 1970)), int(fields.get("H", 0))
    if len(fields.get("y", "")) == 2:
        year += 1900 if year >= 69 else 2000
    if "h" in fields and "H" not in fields:
        hour = int(fields["h"]) % 12 + 12 * (fields.get("a", "").upper() == "PM")
    month = fields.get("M", "1")
    return datetime(
        year,
        int(month) if month.isdigit() else [name[:3] for name in _MONTHS].index(month[:3].title()) + 1,
        int(fields.get("d", 1)),
        hour,
        int(fields.get("m", 0)),
        int(fields.get("s", 0)),
        int(fields.get("S", "").ljust(3, "0")[:3]) * 1000,
        next((_zone(fields[letter]) for letter in "XZz" if letter in fields), zone),
    )


def _is_number(letters: str) -> bool:
    return letters[:1] in _NUMBERS and not letters.startswith("MMM")


@lru_cache(maxsize=256)
def _shape(letters: str, plain: str, before_number: bool) -> re.Pattern[str]:
    if _is_number(letters):  # the count of letters matters only where nothing else ends the number
        return re.compile(f"[0-9]{{{len(letters) if before_number else '1,9'}}}")
    if plain:
        return re.compile(re.escape(plain))
    if letters[0] in "XZz":
        return _OFFSET
    names = {"M": _MONTHS, "E": _DAYS, "a": ("AM", "PM")}[letters[0]]
    return re.compile("|".join(f"{name}|{name[:3]}" for name in names), re.IGNORECASE | re.ASCII)


def _zone(text: str) -> tzinfo:
    match = _OFFSET.fullmatch(text)
    assert match is not None
    size = timedelta(hours=int(match[2] or 0), minutes=int(match[3] or 0))
    return timezone(-size if match[1] == "-" else size)


def _written(moment: datetime, letters: str) -> str:
    letter, width = letters[0], len(letters)
    if letters == "yy":
        return f"{moment.year % 100:02}"
    if _is_number(letters):
        return f"{_NUMBERS[letter](moment):0{width}}"
    if letter in "ME":
        name = _MONTHS[moment.month - 1] if letter == "M" else _DAYS[moment.weekday()]
        return name if width > 3 else name[:3]
    if letter == "a":
        return "AM" if moment.hour < 12 else "PM"
    if letter == "z":
        return moment.tzname() or ""
    offset = f"{moment:%z}"[:5]
    if letter == "Z":
        return offset
    return {1: offset[:3], 2: offset}.get(width, f"{offset[:3]}:{offset[3:]}") if moment.utcoffset() else "Z"
