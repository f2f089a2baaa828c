"""The windows of the plan."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cepaas.language.expressions import Expression

if TYPE_CHECKING:
    from cepaas.language.plan import Aggregate

FIRST, LAST = range(2)  # the captures by which a retaining condition reads the window's ends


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
    timeout_ms: int = 0  # how often, on the clock, a period that is still open is released
    restamped: int | None = None  # the column that is set to the period's end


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

    length: int = 0  # a longer chunk is released in pieces of this length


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


@dataclass(frozen=True, slots=True)
class ExpressionWindow:
    """The oldest rows leave until the condition holds. Its fields are those of the row that last entered or left."""

    condition: Expression
    aggregates: tuple["Aggregate", ...]


@dataclass(frozen=True, slots=True)
class ExpressionBatchWindow:
    """A row for which the condition fails ends the batch."""

    condition: Expression
    aggregates: tuple["Aggregate", ...]
    includes: Expression  # whether that row is the batch's last, instead of the next one's first
    streaming: bool


@dataclass(frozen=True, slots=True)
class FrequentWindow:
    length: int
    key: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class LossyFrequentWindow:
    support: float
    error: float
    key: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class RelayedWindow:
    """A named window as one partition key sees it. Its stream's events say whether they enter or leave."""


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
    | ExpressionWindow
    | ExpressionBatchWindow
    | FrequentWindow
    | LossyFrequentWindow
    | RelayedWindow
)


def alters(window: Window | None) -> bool:
    """Whether its rows are changed copies of the events. A copy has the event's evidence, as a query's output would."""
    return isinstance(window, ExternalTimeBatchWindow) and window.restamped is not None
