"""The typed plan: what an app does, with nothing left of how it was written.

A query is a source of rows, a selection over them and an output stream. Plans are values: two queries that are
equal behave alike, wherever they stand in the text.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Literal

from cepaas.language.errors import Advice, Position
from cepaas.language.expressions import Expression
from cepaas.language.schema import Attribute, Schema, Type


class Rows(Flag):
    """Rows are current as they enter a window's result, and expired as they leave it."""

    CURRENT = auto()
    EXPIRED = auto()
    ALL = CURRENT | EXPIRED


@dataclass(frozen=True, slots=True)
class LengthWindow:
    length: int


@dataclass(frozen=True, slots=True)
class TimeWindow:
    duration_ms: int


@dataclass(frozen=True, slots=True)
class LengthBatchWindow:
    length: int
    streaming: bool  # rows pass as they arrive, instead of together at the batch's end


@dataclass(frozen=True, slots=True)
class TimeBatchWindow:
    duration_ms: int
    start_ms: int | None  # periods align to this time; without it, to the first event
    streaming: bool


Window = LengthWindow | TimeWindow | LengthBatchWindow | TimeBatchWindow


@dataclass(frozen=True, slots=True)
class Scan:
    """One stream, filtered, and perhaps windowed and filtered again."""

    stream: Schema
    condition: Expression | None
    window: Window | None = None
    window_condition: Expression | None = None

    @property
    def streams(self) -> tuple[Schema, ...]:
        return (self.stream,)


@dataclass(frozen=True, slots=True)
class Capture:
    """The events that one side of a step takes. `number` counts through the whole pattern."""

    number: int
    stream: Schema
    condition: Expression | None
    count: tuple[int, int | None] | None = None  # at least and at most; None for exactly one event
    absent: bool = False  # such an event must not come
    silence_ms: int | None = None  # for this long or, without it, before the step's other side has its event

    @property
    def minimum(self) -> int:
        return 1 if self.count is None else self.count[0]

    @property
    def maximum(self) -> int | None:
        return 1 if self.count is None else self.count[1]


@dataclass(frozen=True, slots=True)
class Step:
    captures: tuple[Capture, ...]  # one, or two joined by `operator`
    operator: Literal["and", "or"] | None = None
    repeats_from: int | None = None  # completing this step starts a new attempt at that one: the end of an `every`

    @property
    def optional(self) -> bool:
        return self.captures[0].minimum == 0


@dataclass(frozen=True, slots=True)
class Pattern:
    steps: tuple[Step, ...]
    within_ms: int | None

    @property
    def captures(self) -> Iterator[Capture]:
        return (capture for step in self.steps for capture in step.captures)

    @property
    def streams(self) -> tuple[Schema, ...]:
        return tuple(dict.fromkeys(capture.stream for capture in self.captures))


Source = Scan | Pattern


@dataclass(frozen=True, slots=True)
class Aggregate:
    function: str
    argument: Expression | None
    type: Type


@dataclass(frozen=True, slots=True)
class Selection:
    values: tuple[Expression, ...]
    aggregates: tuple[Aggregate, ...] = ()
    group_by: tuple[Expression, ...] = ()
    having: Expression | None = None
    order_by: tuple[tuple[int, bool], ...] = ()  # output column, and whether it descends
    offset: int = 0
    limit: int | None = None


@dataclass(frozen=True, slots=True)
class Partition:
    """Its queries keep separate state for each key. A stream without a key here reaches every key seen so far."""

    keys: tuple[tuple[str, Expression], ...]  # stream name and key
    number: int = field(compare=False)

    def reaches_every_key(self, stream: str) -> bool:
        return not is_inner(stream) and stream not in dict(self.keys)


@dataclass(frozen=True, slots=True)
class Query:
    source: Source
    selection: Selection
    output: Schema
    inserts: Rows
    partition: Partition | None
    name: str = field(compare=False)
    at: Position = field(compare=False)


@dataclass(frozen=True, slots=True)
class Unique:
    """A repeat of this attribute's value from the same device is a resend, as long as the value is remembered."""

    of: Attribute
    column: int
    values: int
    duration_ms: int | None


@dataclass(frozen=True, slots=True)
class App:
    streams: dict[str, Schema]  # all of them
    inputs: dict[str, Schema]  # the raw streams: read by some query, and inserted into by none
    outputs: dict[str, Schema]  # what queries insert into, inner streams aside
    queries: tuple[Query, ...]
    warnings: tuple[Advice, ...] = ()
    exports: dict[str, Schema] = field(default_factory=dict)  # the outputs that the tenant's other apps may read
    unique: dict[str, Unique] = field(default_factory=dict)  # by input


def is_inner(stream: str) -> bool:
    """An inner stream exists only within its partition, once for each key. The plan names it `#Name/partition`."""
    return stream.startswith("#")
