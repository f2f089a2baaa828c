"""The windows of the plan."""

from dataclasses import dataclass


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
