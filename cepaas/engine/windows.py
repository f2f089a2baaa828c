"""Writes the code for a query over one stream, with or without a window."""

from collections import deque
from typing import Any

from cepaas.engine.aggregates import Removal
from cepaas.engine.code import Code
from cepaas.engine.events import TS
from cepaas.engine.sinks import Sink
from cepaas.engine.snapshots import EventReader, EventWriter
from cepaas.engine.state import Arrival, Instances, State
from cepaas.language.plan import Rows, Scan
from cepaas.language.windows import LengthBatchWindow, LengthWindow, TimeBatchWindow, TimeWindow


def removal(scan: Scan, inserts: Rows) -> Removal:
    """How rows leave the aggregates. A batch is simply reset, unless its expired rows are wanted."""
    slides = isinstance(scan.window, LengthWindow | TimeWindow) or (scan.window is not None and Rows.EXPIRED in inserts)
    return Removal.IN_ORDER if slides else Removal.NEVER


def releases_several(scan: Scan, inserts: Rows) -> bool:
    """Whether one event, or one timer, can release several rows of the inserted kinds."""
    match scan.window:
        case None:
            return False
        case LengthWindow():
            return inserts is Rows.ALL
        case TimeWindow():
            return Rows.EXPIRED in inserts
        case batch:
            return Rows.EXPIRED in inserts or not batch.streaming


def holds_back(scan: Scan, inserts: Rows) -> bool:
    """Whether rows can come out later than the time that they carry."""
    batched = isinstance(scan.window, LengthBatchWindow | TimeBatchWindow) and not scan.window.streaming
    return batched and Rows.CURRENT in inserts


class Unwindowed:
    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink) -> None:
        self.code = code
        self.scan = scan
        self.instances = instances
        self.sink = sink

    def receive(self, arrival: Arrival) -> None:
        with arrival.accepting(self.instances, self.scan.condition), self.sink.chunk(arrival.now), arrival.each():
            self.take(arrival.now)

    def take(self, now: str) -> None:
        self.row(Rows.CURRENT, "e", now)

    def row(self, kind: Rows, event: str, now: str, select: bool = True) -> None:
        self.sink.row(kind, event, now, self.scan.window_condition, select)


class _Window(Unwindowed):
    """A window's state is named queues of events, and named numbers that are None in a new instance."""

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink) -> None:
        super().__init__(code, scan, instances, sink)
        self._queues: dict[str, int] = {}
        self._numbers: dict[str, int] = {}
        instances.add_part("window", self)

    def queue(self, name: str) -> str:
        self._queues[name] = self.instances.cell(f"{self.code.helper(deque)}()")
        return f"s[{self._queues[name]}]"

    def number(self, name: str) -> str:
        self._numbers[name] = self.instances.cell("None")
        return f"s[{self._numbers[name]}]"

    def sweep(self, state: State, now_ms: int) -> int:
        events = sum(len(state[cell]) for cell in self._queues.values())
        return events or int(any(state[cell] is not None for cell in self._numbers.values()))

    def dump(self, state: State, events: EventWriter) -> Any:
        queues = {name: events.many(state[cell]) for name, cell in self._queues.items()}
        return queues | {name: state[cell] for name, cell in self._numbers.items()}

    def load(self, state: State, saved: Any, events: EventReader) -> None:
        for name, cell in self._queues.items():
            state[cell].extend(events.many(saved[name]))
        for name, cell in self._numbers.items():
            state[cell] = saved[name]


class _Length(_Window):
    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: LengthWindow) -> None:
        super().__init__(code, scan, instances, sink)
        self._length = window.length
        self._rows = self.queue("rows")

    def take(self, now: str) -> None:
        self.code.line(f"window = {self._rows}", "window.append(e)")
        with self.code.when(f"len(window) > {self._length}"):
            self.code.line("x = window.popleft()")
            self.row(Rows.EXPIRED, "x", now)
        super().take(now)


class _Time(_Window):
    """Rows expire when the next one arrives. Timers are needed only where the expired rows are themselves output."""

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: TimeWindow) -> None:
        super().__init__(code, scan, instances, sink)
        self._duration_ms = window.duration_ms
        self._rows = self.queue("rows")
        self._due = self.number("due_ms") if sink.wants(Rows.EXPIRED) else None
        with code.function("expire", "s", "now", "key") as self._expire_function, sink.chunk("now"):
            self._timer = instances.timer(self._expire_function) if self._due else 0
            self._expire("now")
            if self._due:
                code.line(f"{self._due} = None")
                with code.when("window"):
                    self._arm("now")
        if not self._due:
            instances.lifetime_ms = window.duration_ms

    def take(self, now: str) -> None:
        self._expire(now)
        self.code.line("window.append(e)")
        if self._due:
            with self.code.when(f"{self._due} is None"):
                self._arm(now)
        super().take(now)

    def _expire(self, now: str) -> None:
        self.code.line(f"window = {self._rows}", f"horizon = {now} - {self._duration_ms}")
        with self.code.block(f"while window and window[0][{TS}] <= horizon"):
            self.code.line("x = window.popleft()")
            self.row(Rows.EXPIRED, "x", now)

    def _arm(self, now: str) -> None:
        self.code.line(
            f"{self._due} = max(window[0][{TS}] + {self._duration_ms}, {now})"
        )  # a held-back row may be overdue
        self.instances.schedule(self._timer, str(self._due))

    def sweep(self, state: State, now_ms: int) -> int:
        if not self._due:
            self.code.namespace[self._expire_function](state, now_ms, None)
        return super().sweep(state, now_ms)


class _Batch(_Window):
    """At a batch's end the one before it expires, the aggregates start again, and the batch is released.

    Only what the query can observe is kept. In particular, a batch that is merely aggregated is folded into its
    aggregates as it arrives, so a day's batch takes no more memory than a second's.
    """

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, streaming: bool) -> None:
        super().__init__(code, scan, instances, sink)
        self.streaming = streaming
        self.released = self.queue("released") if sink.wants(Rows.EXPIRED) else None
        self._folds = not streaming and not self.released and sink.aggregates
        self._waiting = None if streaming or self._folds else self.queue("waiting")

    def collect(self, now: str) -> None:
        if self._waiting:
            self.code.line(f"{self._waiting}.append(e)")
        else:
            self._release("e", now)

    def end_batch(self, now: str) -> None:
        code = self.code
        if self.released:
            with code.block(f"while {self.released}"):
                code.line(f"x = {self.released}.popleft()")
                self.row(Rows.EXPIRED, "x", now)
        else:
            if self._folds:
                self.sink.select_groups(now)
            self.sink.reset()
        if self._waiting:
            with code.block(f"while {self._waiting}"):
                code.line(f"x = {self._waiting}.popleft()")
                self._release("x", now)

    def _release(self, event: str, now: str) -> None:
        if self.released:
            self.code.line(f"{self.released}.append({event})")
        self.row(Rows.CURRENT, event, now, select=not self._folds)


class _LengthBatch(_Batch):
    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: LengthBatchWindow):
        super().__init__(code, scan, instances, sink, window.streaming)
        self._length = window.length
        self._count = self.number("count")

    def receive(self, arrival: Arrival) -> None:
        """Each batch is a chunk of its own, even where one arriving chunk fills several."""
        code, now = self.code, arrival.now
        with arrival.accepting(self.instances, self.scan.condition), arrival.each():
            code.line(f"{self._count} = count = ({self._count} or 0) + 1")
            if self.streaming:
                with self.sink.chunk(now):
                    with code.when(f"count > {self._length}"):
                        code.line(f"{self._count} = 1")
                        self.end_batch(now)
                    self.collect(now)
            else:
                self.collect(now)
                with code.when(f"count == {self._length}"), self.sink.chunk(now):
                    code.line(f"{self._count} = None")
                    self.end_batch(now)


class _TimeBatch(_Batch):
    """A timer runs only while there is something to release or expire, so an idle key costs no time."""

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: TimeBatchWindow):
        super().__init__(code, scan, instances, sink, window.streaming)
        self._window = window
        self._start = self.number("start_ms") if window.start_ms is None else str(window.start_ms)
        self._due = self.number("due_ms")
        with code.function("end_period", "s", "now", "key") as function, sink.chunk("now"):
            self._timer = instances.timer(function)
            code.line(f"{self._due} = None")
            self.end_batch("now")
            if self.released:
                with code.when(self.released):
                    self._arm("now")

    def take(self, now: str) -> None:
        code = self.code
        with code.when(f"{self._due} is None"):
            # A period that ends just now is still open if the event comes from a timer that precedes this query's.
            code.line(f"after = {now} - precedes_timers_of({self.instances.number})")
            if self._window.start_ms is None:
                with code.when(f"{self._start} is None"):
                    code.line(f"{self._start} = after = {now}")
            self._arm("after")
        self.collect(now)

    def _arm(self, after: str) -> None:
        duration_ms = self._window.duration_ms
        self.code.line(f"{self._due} = {after} + {duration_ms} - ({after} - {self._start}) % {duration_ms}")
        self.instances.schedule(self._timer, self._due)


def generator_for(code: Code, scan: Scan, instances: Instances, sink: Sink) -> Unwindowed:
    match scan.window:
        case None:
            return Unwindowed(code, scan, instances, sink)
        case LengthWindow() as window:
            return _Length(code, scan, instances, sink, window)
        case TimeWindow() as window:
            return _Time(code, scan, instances, sink, window)
        case LengthBatchWindow() as window:
            return _LengthBatch(code, scan, instances, sink, window)
        case TimeBatchWindow() as window:
            return _TimeBatch(code, scan, instances, sink, window)
