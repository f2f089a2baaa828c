"""Windows that release their rows in batches."""

from cepaas.engine.code import Code
from cepaas.engine.events import TS
from cepaas.engine.sinks import Sink
from cepaas.engine.state import Arrival, Instances
from cepaas.engine.windows.base import Windowed
from cepaas.language import cron
from cepaas.language.plan import Rows, Scan
from cepaas.language.windows import (
    ChunkWindow,
    CronWindow,
    ExternalTimeBatchWindow,
    HoppingWindow,
    LengthBatchWindow,
    TimeBatchWindow,
)


class Batch(Windowed):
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

    def end_batch(self, now: str, expired_ts: str = "") -> None:
        code = self.code
        if self.released:
            with code.block(f"while {self.released}"):
                code.line(f"x = {self.released}.popleft()")
                self.row(Rows.EXPIRED, "x", now, ts=expired_ts)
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


class LengthBatch(Batch):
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


class TimeBatch(Batch):
    """A timer runs only while there is something to release or expire, so an idle key costs no time."""

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: TimeBatchWindow):
        super().__init__(code, scan, instances, sink, window.streaming)
        self._window = window
        self._start = self.number("start_ms") if window.start_ms is None else str(window.start_ms)
        self._due = self.number("due_ms")
        with code.function("end_period", "s", "now", "key") as function, sink.chunk("now"):
            self._timer = instances.timer(function)
            code.line(f"{self._due} = None")
            self._end_period()

    def _end_period(self) -> None:
        self.end_batch("now")
        if self.released:
            with self.code.when(self.released):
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


class Chunk(Batch):
    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: ChunkWindow) -> None:
        super().__init__(code, scan, instances, sink, streaming=True)
        self._window = window

    def receive(self, arrival: Arrival) -> None:
        with arrival.accepting(self.instances, self.scan.condition), self.sink.chunk(arrival.now):
            self.end_batch(arrival.now)
            with arrival.each():
                self.collect(arrival.now)


class ExternalTimeBatch(Batch):
    def __init__(
        self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: ExternalTimeBatchWindow
    ) -> None:
        super().__init__(code, scan, instances, sink, streaming=False)
        self._window = window
        self._end = self.number("end_ms")

    def receive(self, arrival: Arrival) -> None:
        code, now, end, values = self.code, arrival.now, self._end, self.values_of("e")
        duration_ms = self._window.duration_ms
        with (
            arrival.accepting(self.instances, self.scan.condition),
            arrival.each(),
            code.when(f"(stamp := {values.value(self._window.time)}) is not None"),
        ):
            with code.when(f"{end} is None"):
                code.line(f"start = {values.value(self._window.start)}")
                code.line(f"{end} = stamp + {duration_ms} - (0 if start is None else (stamp - start) % {duration_ms})")
            with code.when(f"stamp >= {end}"), self.sink.chunk(now):
                code.line(f"{end} = stamp + {duration_ms} - (stamp - {end}) % {duration_ms}")
                self.end_batch(now, expired_ts="stamp")
            self.collect(now)


class Cron(Batch):
    """A tick with nothing to release leaves the last batch in the window."""

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: CronWindow) -> None:
        super().__init__(code, scan, instances, sink, streaming=False)
        self._window = window
        self._due = self.number("due_ms")
        with code.function("tick", "s", "now", "key") as function, sink.chunk("now"):
            self._timer = instances.timer(function)
            code.line(f"{self._due} = None")
            self.end_batch("now")

    def take(self, now: str) -> None:
        code = self.code
        with code.when(f"{self._due} is None"):
            code.line(f"after = {now} - precedes_timers_of({self.instances.number})")
            code.line(f"{self._due} = {code.helper(cron.next_ms)}({code.constant(self._window.schedule)}, after)")
            with code.when(f"{self._due} is not None"):
                self.instances.schedule(self._timer, self._due)
        with code.when(f"{self._due} is not None"):
            self.collect(now)


class Hopping(TimeBatch):
    """Each hop releases, as one batch, the rows of the duration before it. Hops align to the epoch."""

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: HoppingWindow) -> None:
        self._duration_ms = window.duration_ms
        super().__init__(code, scan, instances, sink, TimeBatchWindow(window.hop_ms, 0, streaming=False))

    def collect(self, now: str) -> None:
        self.code.line(f"{self._rows}.append(e)")

    def _end_period(self) -> None:
        code = self.code
        self._rows = rows = self.queue("rows")
        with code.block(f"while {rows} and {rows}[0][{TS}] < now - {self._duration_ms}"):
            code.line(f"{rows}.popleft()")
        with code.block(f"for e in {rows}"):
            super().collect("now")
        self.end_batch("now")
        with code.when(rows):
            self._arm("now")
