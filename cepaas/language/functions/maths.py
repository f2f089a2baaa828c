"""`math:` functions, and distance on the Earth."""

import math
import string
from collections.abc import Callable
from functools import partial

from cepaas.language.functions.signatures import Signature

_EARTH_RADIUS_M = 6_371_000
_DIGITS = string.digits + string.ascii_lowercase


def _as_java(compute: Callable[[float], float], value: float) -> float:
    """Where Python raises, Java gives a NaN or an infinity, and a rule such as `math:exp(x) > 5` still holds."""
    try:
        return float(compute(value))
    except ValueError:  # of the functions here, only logarithms refuse a zero
        return -math.inf if value == 0 else math.nan
    except OverflowError:
        return math.inf if compute is math.cosh else math.copysign(math.inf, value)


_NAMES = "acos asin atan cbrt ceil cos cosh exp floor log10 log2 sin sinh sqrt tan tanh"
_OF_A_DOUBLE = {name: getattr(math, name) for name in _NAMES.split()}
_OF_A_DOUBLE |= {"abs": abs, "ln": math.log, "toDegrees": math.degrees, "toRadians": math.radians}


def _log(value: float, base: float) -> float:
    return _as_java(math.log, value) / _as_java(math.log, base)


def _power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except (ValueError, OverflowError):
        if base < 0 and not exponent.is_integer():
            return math.nan
        return math.copysign(math.inf, base if exponent % 2 == 1 else 1)


def _exponent(value: float) -> int:
    return max(math.frexp(value)[1] - 1 if value else -1023, -1023) if math.isfinite(value) else 1024


def _unsigned(form: str, bits: int, value: int) -> str:
    return format(value % (1 << bits), form)


def _rebased(text: str, base: int, to: int) -> str | None:
    if not (2 <= base <= 36 and 2 <= to <= 36 and len(text) <= 65 and text.lstrip("+-").isalnum()):
        return None
    value = int(text, base)
    rest, digits = abs(value), ""
    while rest:
        rest, digit = divmod(rest, to)
        digits = _DIGITS[digit] + digits
    return "-" * (value < 0) + (digits or "0")


def _round(value: float, bits: int = 64) -> int:
    """Halves go up, as in Java, and not to the even neighbour."""
    bound = 1 << bits - 1
    whole = math.floor(min(max(value, -bound), bound))
    return min(bound - 1, whole + (value - whole >= 0.5))


def _distance(latitude: float, longitude: float, to_latitude: float, to_longitude: float) -> float | None:
    """Metres along a great circle, by the haversine formula."""
    if not (abs(latitude) <= 90 and abs(to_latitude) <= 90):
        return None
    start, end, across = map(math.radians, (latitude, to_latitude, to_longitude - longitude))
    haversine = math.sin((end - start) / 2) ** 2 + math.cos(start) * math.cos(end) * math.sin(across / 2) ** 2
    return 2 * _EARTH_RADIUS_M * math.asin(math.sqrt(min(haversine, 1.0)))


SIGNATURES = (
    *(Signature(f"math:{name}", "double", "double", partial(_as_java, each)) for name, each in _OF_A_DOUBLE.items()),
    *(
        Signature(f"math:{name}", kind, "string", partial(_unsigned, form, bits))
        for name, form in (("bin", "b"), ("hex", "x"), ("oct", "o"))
        for kind, bits in (("int", 32), ("long", 64))
    ),
    Signature("math:atan", "double double", "double", math.atan2),
    Signature("math:conv", "string int int", "string", _rebased),
    Signature("math:copySign", "double double", "double", math.copysign),
    Signature("math:getExponent", "double", "int", _exponent),
    Signature("math:e", "", "double", lambda: math.e),
    Signature("math:isInfinite", "double", "bool", math.isinf),
    Signature("math:isNan", "double", "bool", math.isnan),
    Signature("math:log", "double double", "double", _log),
    Signature("math:max", "double double", "double", max),
    Signature("math:min", "double double", "double", min),
    Signature("math:pi", "", "double", lambda: math.pi),
    Signature("math:power", "double double", "double", _power),
    Signature("math:round", "long", "long", int),
    Signature("math:round", "float", "int", lambda value: _round(value, 32)),
    Signature("math:round", "double", "long", _round),
    Signature("math:signum", "double", "int", lambda value: (value > 0) - (value < 0)),
    Signature("geo:distance", "double double double double", "double", _distance),
)
