"""Writes the code for a query over one stream, with or without a window."""

from collections.abc import Callable

from cepaas.engine.aggregates import Removal
from cepaas.engine.code import Code
from cepaas.engine.sinks import Sink
from cepaas.engine.state import Instances
from cepaas.engine.windows import batches, conditional, frequent, relayed, sliding, unordered
from cepaas.engine.windows.base import Unwindowed
from cepaas.language.plan import Rows, Scan
from cepaas.language.windows import (
    ChunkWindow,
    CronWindow,
    DelayWindow,
    ExpressionBatchWindow,
    ExpressionWindow,
    ExternalTimeBatchWindow,
    ExternalTimeWindow,
    FrequentWindow,
    HoppingWindow,
    InstantWindow,
    LengthBatchWindow,
    LengthWindow,
    LossyFrequentWindow,
    RelayedWindow,
    SessionWindow,
    SortWindow,
    TimeBatchWindow,
    TimeLengthWindow,
    TimeWindow,
    Window,
)

_GENERATORS: dict[type, Callable[..., Unwindowed]] = {
    LengthWindow: sliding.Length,
    InstantWindow: sliding.Instant,
    TimeWindow: sliding.Time,
    TimeLengthWindow: sliding.TimeLength,
    ExternalTimeWindow: sliding.ExternalTime,
    DelayWindow: sliding.Delay,
    LengthBatchWindow: batches.LengthBatch,
    TimeBatchWindow: batches.TimeBatch,
    ExternalTimeBatchWindow: batches.ExternalTimeBatch,
    ChunkWindow: batches.Chunk,
    CronWindow: batches.Cron,
    HoppingWindow: batches.Hopping,
    SortWindow: unordered.Sort,
    SessionWindow: unordered.Session,
    ExpressionWindow: conditional.Sliding,
    ExpressionBatchWindow: conditional.Batched,
    FrequentWindow: frequent.Frequent,
    LossyFrequentWindow: frequent.LossyFrequent,
    RelayedWindow: relayed.Relayed,
}


def generator_for(code: Code, scan: Scan, instances: Instances, sink: Sink) -> Unwindowed:
    if scan.window is None:
        return Unwindowed(code, scan, instances, sink)
    return _GENERATORS[type(scan.window)](code, scan, instances, sink, scan.window)


def removal(scan: Scan, inserts: Rows) -> Removal:
    """How rows leave the aggregates. A batch is simply reset, unless its expired rows are wanted."""
    match scan.window:
        case None | DelayWindow():
            return Removal.NEVER
        case SortWindow() | SessionWindow() | FrequentWindow() | LossyFrequentWindow() | RelayedWindow():
            return Removal.ANY_ORDER
        case InstantWindow() | LengthWindow() | TimeWindow() | TimeLengthWindow() | ExternalTimeWindow():
            return Removal.IN_ORDER
        case ExpressionWindow() | HoppingWindow():
            return Removal.IN_ORDER
        case _:
            return Removal.IN_ORDER if Rows.EXPIRED in inserts else Removal.NEVER


def releases_several(scan: Scan, inserts: Rows) -> bool:
    """Whether one event, or one timer, can release several rows of the inserted kinds."""
    match scan.window:
        case None:
            return False
        case InstantWindow() | LengthWindow() | SortWindow():
            return inserts is Rows.ALL
        case window:
            return Rows.EXPIRED in inserts or isinstance(window, DelayWindow) or _collects(window)


def holds_back(scan: Scan, inserts: Rows) -> bool:
    """Whether rows can come out at another time than the one that they carry."""
    if Rows.EXPIRED in inserts and isinstance(
        scan.window, ExternalTimeWindow | ExternalTimeBatchWindow | SessionWindow
    ):
        return True
    return Rows.CURRENT in inserts and _collects(scan.window)


def _collects(window: Window | None) -> bool:
    if isinstance(window, LengthBatchWindow | TimeBatchWindow | ExpressionBatchWindow):
        return not window.streaming
    return isinstance(window, ExternalTimeBatchWindow | CronWindow | HoppingWindow)
