"""Incremental aggregates. Each keeps a few cells in its group's list, `g`, and writes the code that updates them.

Where rows leave in the order that they came, `remove` undoes `add` in constant time.
"""

import math
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from cepaas.engine import library
from cepaas.engine.code import Code
from cepaas.language.functions import extensions
from cepaas.language.plan import Aggregate
from cepaas.language.schema import INTEGRAL


class Removal(Enum):
    """How rows leave the aggregates."""

    NEVER = auto()
    IN_ORDER = auto()
    ANY_ORDER = auto()


class Aggregator:
    """`add` and `remove` get the name of a value that is not null, unless `counts_nulls`."""

    counts_nulls = False

    def __init__(self, code: Code, aggregate: Aggregate, cell: Callable[[str], str], removal: Removal) -> None:
        self.code = code
        self.aggregate = aggregate
        self.sliding = removal is not Removal.NEVER
        self.claim(cell)

    def claim(self, cell: Callable[[str], str]) -> None:
        raise NotImplementedError

    def add(self, value: str) -> None:
        raise NotImplementedError

    def remove(self, value: str) -> None:
        raise NotImplementedError

    def result(self) -> str:
        raise NotImplementedError


class _Count(Aggregator):
    def claim(self, cell: Callable[[str], str]) -> None:
        self.count = cell("0")

    def add(self, value: str) -> None:
        self.code.line(f"{self.count} += 1")

    def remove(self, value: str) -> None:
        self.code.line(f"{self.count} -= 1")

    def result(self) -> str:
        return self.count


class _WholeSum(Aggregator):
    """`sum` and `avg` of integers, exact."""

    def claim(self, cell: Callable[[str], str]) -> None:
        self.count, self.total = cell("0"), cell("0")

    def add(self, value: str) -> None:
        self.code.line(f"{self.count} += 1", f"{self.total} += {value}")

    def remove(self, value: str) -> None:
        self.code.line(f"{self.count} -= 1", f"{self.total} -= {value}")

    def result(self) -> str:
        if self.aggregate.function == "avg":
            return f"({self.total} / {self.count} if {self.count} else None)"
        return f"({self.code.helper(library.wrapped)}({self.total}, 64) if {self.count} else None)"


class _FloatSum(Aggregator):
    """`sum` and `avg` of doubles, exact: a wild reading leaves no trace once it has left the window."""

    def claim(self, cell: Callable[[str], str]) -> None:
        self.sums = cell("[0, 1, 0]")

    def add(self, value: str) -> None:
        self.code.line(f"{self.code.helper(accumulate)}({self.sums}, {value}, 1)")

    def remove(self, value: str) -> None:
        self.code.line(f"{self.code.helper(accumulate)}({self.sums}, {value}, -1)")

    def result(self) -> str:
        return f"{self.code.helper(mean if self.aggregate.function == 'avg' else total)}({self.sums})"


class _Deviation(_FloatSum):
    def claim(self, cell: Callable[[str], str]) -> None:
        self.sums = cell("[0, 1, 0, 0]")

    def result(self) -> str:
        return f"{self.code.helper(deviation)}({self.sums})"


class _Extreme(Aggregator):
    """`min` and `max`. A sliding one queues just the values that no later value beats; the first is the answer."""

    def claim(self, cell: Callable[[str], str]) -> None:
        self.beats = ">" if self.aggregate.function.startswith("max") else "<"
        self.best = cell(f"{self.code.helper(deque)}()" if self.sliding else "None")

    def add(self, value: str) -> None:
        code = self.code
        if self.sliding:
            queue = code.assign(self.best)
            with code.block(f"while {queue} and {value} {self.beats} {queue}[-1]"):
                code.line(f"{queue}.pop()")
            code.line(f"{queue}.append({value})")
        else:
            with code.when(f"{self.best} is None or {value} {self.beats} {self.best}"):
                code.line(f"{self.best} = {value}")

    def remove(self, value: str) -> None:
        with self.code.when(f"{self.best}[0] == {value}"):
            self.code.line(f"{self.best}.popleft()")

    def result(self) -> str:
        return f"({self.best}[0] if {self.best} else None)" if self.sliding else self.best


class _SortedExtreme(Aggregator):
    """`min` and `max` where any value may leave next, so that all have to be kept."""

    def claim(self, cell: Callable[[str], str]) -> None:
        self.values = cell("[]")

    def add(self, value: str) -> None:
        self.code.line(f"{self.code.helper(insort)}({self.values}, {value})")

    def remove(self, value: str) -> None:
        position = self.code.assign(f"{self.code.helper(bisect_left)}({self.values}, {value})")
        self.code.line(f"del {self.values}[{position} : {position} + 1]")

    def result(self) -> str:
        return f"({self.values}[{-1 if self.aggregate.function == 'max' else 0}] if {self.values} else None)"


class _Distinct(Aggregator):
    counts_nulls = True

    def claim(self, cell: Callable[[str], str]) -> None:
        self.counts = cell("{}")

    def add(self, value: str) -> None:
        self.code.line(f"{self.counts}[{value}] = {self.counts}.get({value}, 0) + 1")

    def remove(self, value: str) -> None:
        with self.code.when(f"(left := {self.counts}.pop({value}, 1) - 1)"):
            self.code.line(f"{self.counts}[{value}] = left")

    def result(self) -> str:
        return f"len({self.counts})"


class _Truth(_WholeSum):
    """`and` and `or`, from how many conditions there are and how many hold."""

    def result(self) -> str:
        return f"(0 < {self.total} == {self.count})" if self.aggregate.function == "and" else f"({self.total} > 0)"


class _Union(Aggregator):
    """A set is a list of its members, in the order that they came."""

    def claim(self, cell: Callable[[str], str]) -> None:
        self.counts = cell("{}")

    def add(self, value: str) -> None:
        self.code.line(f"{self.code.helper(count_members)}({self.counts}, {value}, 1)")

    def remove(self, value: str) -> None:
        self.code.line(f"{self.code.helper(count_members)}({self.counts}, {value}, -1)")

    def result(self) -> str:
        return f"list({self.counts})"


def count_members(counts: dict[Any, int], members: Any, change: int) -> None:
    for member in members if isinstance(members, list) else ():
        if isinstance(member, str | int) or (isinstance(member, float) and math.isfinite(member)):
            counts[member] = counts.get(member, 0) + change
            if counts[member] <= 0:
                del counts[member]


class _Extension(Aggregator):
    """One of the operator's. Its state is boxed in a dictionary, whose values a snapshot saves as they are."""

    def claim(self, cell: Callable[[str], str]) -> None:
        self.box = cell("{}")
        self.extension = self.code.bind(extensions.installed()[self.aggregate.function], "extension")

    def add(self, value: str) -> None:
        self.code.line(f"{self.code.helper(step_extension)}({self.extension}, {self.box}, {value}, True)")

    def remove(self, value: str) -> None:
        self.code.line(f"{self.code.helper(step_extension)}({self.extension}, {self.box}, {value}, False)")

    def result(self) -> str:
        return f"{self.code.helper(read_extension)}({self.extension}, {self.box})"


def step_extension(extension: extensions.Aggregate, box: dict[str, Any], value: Any, adding: bool) -> None:
    if "failed" not in box:
        try:
            state = box["state"] if box else extension.start()
            box["state"] = (extension.add if adding else extension.remove)(state, value)
        except Exception:
            extensions.report(extension.name)
            box["failed"] = True  # a state that missed a step would give wrong answers


def read_extension(extension: extensions.Aggregate, box: dict[str, Any]) -> Any:
    return extensions.guarded(extension, extension.result, box["state"]) if box and "failed" not in box else None


def aggregator_for(aggregate: Aggregate, removal: Removal) -> type[Aggregator]:
    if ":" in aggregate.function:
        return _Extension
    if aggregate.function == "unionSet":
        return _Union
    if aggregate.function in ("sum", "avg"):
        assert aggregate.argument is not None
        return _WholeSum if aggregate.argument.type in INTEGRAL else _FloatSum
    others = {"count": _Count, "distinctCount": _Distinct, "stdDev": _Deviation, "and": _Truth, "or": _Truth}
    return others.get(aggregate.function, _SortedExtreme if removal is Removal.ANY_ORDER else _Extreme)


# Exact sums of doubles. Every double is a whole number over a power of two, so over the largest denominator seen so
# far the sums are plain integers: [count, denominator, sum] and, for the deviation, the sum of squares.


def accumulate(sums: list[int], value: float, sign: int) -> None:
    numerator, denominator = value.as_integer_ratio()
    if denominator > sums[1]:
        factor = denominator // sums[1]
        sums[1:] = denominator, *(part * factor**power for power, part in enumerate(sums[2:], 1))
    else:
        numerator *= sums[1] // denominator
    sums[0] += sign
    sums[2] += sign * numerator
    if len(sums) == 4:
        sums[3] += sign * numerator * numerator


def total(sums: list[int]) -> float | None:
    try:
        return sums[2] / sums[1] if sums[0] else None
    except OverflowError:
        return math.inf if sums[2] > 0 else -math.inf


def mean(sums: list[int]) -> float | None:
    return sums[2] / (sums[1] * sums[0]) if sums[0] else None


def deviation(sums: list[int]) -> float | None:
    count, denominator, first, second = sums
    spare_bits = 64
    return (
        math.isqrt(count * second - first * first << 2 * spare_bits) / (count * denominator << spare_bits)
        if count
        else None
    )


def dump_cell(value: Any) -> Any:
    """Integers are saved as text, because exact sums outgrow the 64 bits that storage formats offer."""
    if isinstance(value, dict):
        return [[key, count] for key, count in value.items()]
    if isinstance(value, list | deque):
        return [dump_cell(item) for item in value]
    return hex(value) if type(value) is int else value


def load_cell(saved: Any, initial: Any = None) -> Any:
    if isinstance(initial, dict):
        return dict(saved)
    if isinstance(initial, list | deque):
        return type(initial)(map(load_cell, saved))
    return int(saved, 16) if isinstance(saved, str) else saved
