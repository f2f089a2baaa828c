"""Scalar functions that generated code calls. They follow Java's arithmetic, as Siddhi does, and never raise."""

import json
import math
import re
import struct
from decimal import Decimal
from operator import itemgetter
from typing import Any

from cepaas.engine.events import Event
from cepaas.language.schema import INTEGRAL, Type

_SINGLE = struct.Struct("f")
_WHOLE = re.compile(r"[+-]?0*[0-9]{1,19}")
_DECIMAL = re.compile(r"([+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?)[fFdD]?")
BITS = {Type.INT: 32, Type.LONG: 64}


def wrapped(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


def single(value: float) -> float:
    """The nearest single-precision number."""
    try:
        return float(_SINGLE.unpack(_SINGLE.pack(value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


def shortest(value: float) -> float:
    """A single-precision number as people wrote it: 36.6, not 36.599998474121094."""
    for digits in (6, 7, 8):
        if single(candidate := float(f"{value:.{digits}g}")) == value:
            return candidate
    return float(f"{value:.9g}")


def quotient(dividend: int, divisor: int) -> int:
    return dividend // divisor if (dividend < 0) == (divisor < 0) else -(-dividend // divisor)


def remainder(dividend: int, divisor: int) -> int:
    return dividend - divisor * quotient(dividend, divisor)


def float_remainder(dividend: float, divisor: float) -> float:
    return math.fmod(dividend, divisor) if math.isfinite(dividend) else math.nan


def convert(value: Any, given: Type, to: Type) -> Any:
    """`value`, which is not null, as another type; null where it has no such form."""
    if to is Type.OBJECT:
        return shortest(value) if given is Type.FLOAT else value
    if to is Type.STRING:
        return _text(shortest(value) if given is Type.FLOAT else value)
    if isinstance(value, str):
        return _parsed(value, to)
    if not isinstance(value, int | float):
        return None
    if to is Type.BOOL:
        return value == 1
    if to not in INTEGRAL:
        double = _double(value)
        return single(double) if to is Type.FLOAT else double
    if isinstance(value, int):
        return wrapped(int(value), BITS[to])
    bound = 1 << BITS[to] - 1
    return 0 if math.isnan(value) else int(max(-bound, min(bound - 1, value)))


def instance_of(value: Any, kind: Type) -> bool:
    """The type of what an object holds. JSON has no width: a whole number is an int if it fits, and else a long."""
    if type(value) is int:
        return kind is (Type.INT if wrapped(value, 32) == value else Type.LONG)
    return kind is {str: Type.STRING, float: Type.DOUBLE, bool: Type.BOOL}.get(type(value))


def cast(value: Any, to: Type) -> Any:
    """What an object holds, if it is a `to`. Senders write 20 for 20.0, so any number may be cast to a wider one."""
    if type(value) is int and to in INTEGRAL:
        return value if wrapped(value, BITS[to]) == value else None
    if type(value) in (int, float) and to in (Type.FLOAT, Type.DOUBLE):
        return convert(value, Type.OBJECT, to)
    return value if instance_of(value, to) else None


def first_present(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def maximum(*values: float | None) -> float | None:
    return max((value for value in values if value is not None), default=None)


def minimum(*values: float | None) -> float | None:
    return min((value for value in values if value is not None), default=None)


def ordered(rows: list[Event], order: tuple[tuple[int, bool], ...]) -> list[Event]:
    """A stable sort by several positions, with nulls last in either direction."""
    for position, descending in reversed(order):
        present = sorted(
            (row for row in rows if row[position] is not None), key=itemgetter(position), reverse=descending
        )
        rows = present + [row for row in rows if row[position] is None]
    return rows


def _double(value: float) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _parsed(text: str, to: Type) -> Any:
    if to is Type.BOOL:
        return text.lower() == "true"
    if to in INTEGRAL:
        whole = int(text) if len(text) < 100 and _WHOLE.fullmatch(text) else None
        return whole if whole is not None and wrapped(whole, BITS[to]) == whole else None
    number = _DECIMAL.fullmatch(text.strip())
    return convert(float(number[1]), Type.DOUBLE, to) if number else None


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if not isinstance(value, float) or not math.isfinite(value) or value == 0 or 1e-3 <= abs(value) < 1e7:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    number = Decimal(repr(value)).normalize()  # Java writes the rest as 1.5E7
    first, *rest = number.as_tuple().digits
    return f"{'-' if value < 0 else ''}{first}.{''.join(map(str, rest)) or 0}E{number.adjusted()}"
