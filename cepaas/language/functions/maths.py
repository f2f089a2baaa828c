"""`math:` functions, and distance on the Earth."""

import math

from cepaas.language.functions.signatures import Signature

_EARTH_RADIUS_M = 6_371_000
_OF_A_DOUBLE = {
    **{name: getattr(math, name) for name in ("acos", "asin", "atan", "cbrt", "cos", "cosh", "exp", "log10", "log2")},
    **{name: getattr(math, name) for name in ("sin", "sinh", "sqrt", "tan", "tanh")},
    "abs": abs,
    "ceil": lambda value: float(math.ceil(value)),
    "floor": lambda value: float(math.floor(value)),
    "ln": math.log,
    "toDegrees": math.degrees,
    "toRadians": math.radians,
}


def _round(value: float, bits: int = 64) -> int:
    """Halves go up, as in Java, and not to the even neighbour."""
    whole, bound = math.floor(value), 1 << bits - 1
    return max(-bound, min(bound - 1, whole + (value - whole >= 0.5)))


def _distance(latitude: float, longitude: float, to_latitude: float, to_longitude: float) -> float | None:
    """Metres along a great circle, by the haversine formula."""
    if not (abs(latitude) <= 90 and abs(to_latitude) <= 90):
        return None
    start, end, across = map(math.radians, (latitude, to_latitude, to_longitude - longitude))
    haversine = math.sin((end - start) / 2) ** 2 + math.cos(start) * math.cos(end) * math.sin(across / 2) ** 2
    return 2 * _EARTH_RADIUS_M * math.asin(math.sqrt(min(haversine, 1.0)))


SIGNATURES = (
    *(Signature(f"math:{name}", "double", "double", compute) for name, compute in _OF_A_DOUBLE.items()),
    Signature("math:atan", "double double", "double", math.atan2),
    Signature("math:e", "", "double", lambda: math.e),
    Signature("math:isInfinite", "double", "bool", math.isinf),
    Signature("math:isNan", "double", "bool", math.isnan),
    Signature("math:log", "double double", "double", math.log),
    Signature("math:max", "double double", "double", max),
    Signature("math:min", "double double", "double", min),
    Signature("math:pi", "", "double", lambda: math.pi),
    Signature("math:power", "double double", "double", math.pow),
    Signature("math:round", "long", "long", int),
    Signature("math:round", "float", "int", lambda value: _round(value, 32)),
    Signature("math:round", "double", "long", _round),
    Signature("math:signum", "double", "int", lambda value: (value > 0) - (value < 0)),
    Signature("geo:distance", "double double double double", "double", _distance),
)
