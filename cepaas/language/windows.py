"""The windows of the plan."""

from dataclasses import dataclass

from cepaas.language.expressions import Expression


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


@dataclass(frozen=True, slots=True)
class TimeLengthWindow:
    duration_ms: int
    length: int


@dataclass(frozen=True, slots=True)
class ExternalTimeWindow:
    time: Expression
    duration_ms: int


@dataclass(frozen=True, slots=True)
class ExternalTimeBatchWindow:
    time: Expression
    duration_ms: int
    start: Expression  # periods align to its value in the first event


@dataclass(frozen=True, slots=True)
class SessionWindow:
    gap_ms: int
    key: Expression | None
    latency_ms: int  # how long an ended session's rows stay


@dataclass(frozen=True, slots=True)
class DelayWindow:
    duration_ms: int


@dataclass(frozen=True, slots=True)
class SortWindow:
    length: int
    order: tuple[tuple[Expression, bool], ...]  # each value, and whether it descends


@dataclass(frozen=True, slots=True)
class ChunkWindow:
    """`batch()`: each arriving chunk replaces the one before it."""


@dataclass(frozen=True, slots=True)
class CronWindow:
    schedule: str


@dataclass(frozen=True, slots=True)
class HoppingWindow:
    duration_ms: int
    hop_ms: int


@dataclass(frozen=True, slots=True)
class InstantWindow:
    """A length of zero: each row expires as soon as it has passed."""


Window = (
    LengthWindow
    | TimeWindow
    | LengthBatchWindow
    | TimeBatchWindow
    | TimeLengthWindow
    | ExternalTimeWindow
    | ExternalTimeBatchWindow
    | SessionWindow
    | DelayWindow
    | SortWindow
    | ChunkWindow
    | CronWindow
    | HoppingWindow
    | InstantWindow
)
