"""The functions that generated apps call, written again from the manual."""

import fnmatch
import math
from fractions import Fraction


def percentile(ordered, percent):
    rank = Fraction(percent) * len(ordered) / 100
    if not ordered:
        return None
    if rank.denominator == 1 and rank < len(ordered):
        return (ordered[int(rank) - 1] + ordered[int(rank)]) / 2
    return ordered[max(1, math.floor(rank + Fraction(1, 2))) - 1]


def concatenated(values, separator=",", distinct=False):
    kept = [value for n, value in enumerate(values) if value is not None and not (distinct and value in values[:n])]
    return separator.join(kept)


def present(values):
    return [value for value in values if value is not None]


# These see nulls.
LENIENT = {
    "ifThenElse": lambda test, chosen, other: chosen if test else other,
    "coalesce": lambda *values: next(iter(present(values)), None),
    "maximum": lambda *values: max(present(values), default=None),
    "minimum": lambda *values: min(present(values), default=None),
    "nullIf": lambda value, *sentinels: None if value in sentinels else value,
    "createSet": lambda value: [value],
    "sizeOfSet": lambda members: len(members or ()),
    "str:concat": lambda *parts: "".join(present(parts)),
}
# These give null for a null.
STRICT = {
    "notNaN": lambda value: None if math.isnan(value) else value,
    "like": lambda text, pattern: fnmatch.fnmatchcase(text, pattern.replace("%", "*").replace("_", "?")),
    "math:abs": math.fabs,
    "math:floor": lambda value: value // 1,
    "math:percentile": percentile,
    "math:round": lambda value: math.floor(Fraction(value) + Fraction(1, 2)),
    "math:signum": lambda value: 0 if value == 0 else 1 if value > 0 else -1,
    "previous": lambda values: [None, None, *values][-2],
    "str:contains": lambda text, part: text.find(part) >= 0,
    "str:groupConcat": concatenated,
    "str:length": len,
    "time:extract": lambda ms, unit: {"second": ms // 1000 % 60, "minute": ms // 60_000 % 60}[unit],
}


def call(name, values):
    if name in LENIENT:
        return LENIENT[name](*values)
    return None if None in values else STRICT[name](*values)
