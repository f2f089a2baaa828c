"""Finds the equalities of a condition that a hash table can answer."""

from collections.abc import Callable
from typing import NamedTuple

from cepaas.language.expressions import Call, Comparison, Convert, Expression, InTable, conjunction, conjuncts
from cepaas.language.schema import Type

_EXACT = {(Type.INT, Type.LONG), (Type.INT, Type.DOUBLE), (Type.FLOAT, Type.DOUBLE)}


class Lookup(NamedTuple):
    """The condition holds where `stored` equals `probe`, part by part and with no null, and `rest` holds."""

    stored: tuple[Expression, ...]
    probe: tuple[Expression, ...]
    rest: Expression | None


def split(
    condition: Expression | None, can_key: Callable[[Expression], bool], is_stored: Callable[[Expression], bool]
) -> Lookup:
    """`can_key` says that a whole operand can key the stored rows, and `is_stored` that a node reads such a row."""
    stored, probe, rest = [], [], []
    for part in conjuncts(condition):
        equal = isinstance(part, Comparison) and part.operator == "=="
        sides = [unwidened(side) for side in part.operands] if equal else []
        for key, other in zip(sides, reversed(sides), strict=True):
            if can_key(key) and not any(map(is_stored, other.walk())):
                stored.append(key)
                probe.append(other)
                break
        else:
            rest.append(part)
    return Lookup(tuple(stored), tuple(probe), conjunction(rest))


def unwidened(value: Expression) -> Expression:
    """Python's numbers are equal, and hash alike, across these conversions."""
    exact = isinstance(value, Convert) and (value.arguments[0].type, value.type) in _EXACT
    return value.operands[0] if exact else value


def varies(part: Expression) -> bool:
    """Whether a node can change its value while its events stay the same: it reads a table or a clock."""
    return isinstance(part, InTable) or (isinstance(part, Call) and not part.arguments)
