"""Windows that release their rows in batches."""

from cepaas.engine.code import Code
from cepaas.engine.events import ORIGIN, TS, VALUES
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

    restamps = False  # rows carry the time of their release

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, streaming: bool) -> None:
        super().__init__(code, scan, instances, sink)
        self.streaming = streaming
        self.released = self.queue("released") if sink.wants(Rows.EXPIRED) else None
        self._folds = not streaming and not self.released and sink.aggregates and not self.restamps
        self._waiting = None if streaming or self._folds else self.queue("waiting")

    def collect(self, now: str, event: str = "e") -> None:
        if self._waiting:
            self.code.line(f"{self._waiting}.append({event})")
        else:
            self._release(event, now)

    def end_batch(self, now: str, expired_ts: str = "", for_good: bool = True) -> None:
        """Unless it is `for_good`, the batch stays, to be released again with the rows that join it."""
        code = self.code
        if self.released:
            self.expire(now, expired_ts)
        else:
            if self._folds:
                self.sink.select_groups(now)
            if for_good or not self._folds:
                self.sink.reset()
        if self._waiting:
            with code.block(f"for x in {self._waiting}"):
                self._release("x", now, ts=now if self.restamps else "")
            if for_good:
                code.line(f"{self._waiting}.clear()")

    def expire(self, now: str, ts: str = "") -> None:
        with self.code.block(f"while {self.released}"):
            self.code.line(f"x = {self.released}.popleft()")
            self.row(Rows.EXPIRED, "x", now, ts=ts)

    def _release(self, event: str, now: str, ts: str = "") -> None:
        if self.released:
            self.code.line(f"{self.released}.append({event})")
        self.row(Rows.CURRENT, event, now, select=not self._folds, ts=ts)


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
        code, now, length = self.code, arrival.now, self._window.length
        with arrival.accepting(self.instances, self.scan.condition):
            if not (length and arrival.chunked):
                with self.sink.chunk(now):
                    self.end_batch(now)
                    with arrival.each():
                        self.collect(now)
                return
            with code.block(f"for start in range(0, len(accepted), {length})"), self.sink.chunk(now):
                with code.when(None if self.sink.aggregates else "not start"):  # aggregates cover one piece
                    self.end_batch(now)
                with code.block(f"for e in accepted[start : start + {length}]"):
                    self.collect(now)


class ExternalTimeBatch(Batch):
    """With a timeout, an open period that has new rows is also released whole, every so often since it opened.

    `due_ms` is set just while there are such rows.
    """

    def __init__(
        self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: ExternalTimeBatchWindow
    ) -> None:
        super().__init__(code, scan, instances, sink, streaming=False)
        self._window = window
        self._end = self.number("end_ms")
        if window.timeout_ms:
            self._opened, self._latest, self._due = map(self.number, ("opened_ms", "latest_ms", "due_ms"))
            with code.function("time_out", "s", "now", "key") as function:
                self._timer = instances.timer(function)
                with code.when(
                    f"now < {self._opened} + {window.timeout_ms}"
                ):  # the timer was set for an earlier period
                    self._arm(self._opened)
                with code.block("else"), sink.chunk("now"):
                    code.line(f"{self._due} = None")
                    self.end_batch("now", expired_ts=self._latest, for_good=False)

    def receive(self, arrival: Arrival) -> None:
        code, now, end, values = self.code, arrival.now, self._end, self.values_of("e")
        duration_ms, timeout_ms = self._window.duration_ms, self._window.timeout_ms
        with (
            arrival.accepting(self.instances, self.scan.condition),
            arrival.each(),
            code.when(f"(stamp := {values.value(self._window.time)}) is not None"),
        ):
            with code.when(f"{end} is None"):
                code.line(f"start = {values.value(self._window.start)}")
                code.line(f"{end} = stamp + {duration_ms} - (0 if start is None else (stamp - start) % {duration_ms})")
                if timeout_ms:
                    code.line(f"{self._opened} = {now}", f"{self._latest} = stamp")
            with code.when(f"stamp >= {end}"):
                code.line(f"{end} = stamp + {duration_ms} - (stamp - {end}) % {duration_ms}")
                self._end_period(now)
            if timeout_ms:
                code.line(f"{self._latest} = max({self._latest}, stamp)")
                with code.when(f"{self._due} is None"):
                    code.line(f"after = max({self._opened}, {now} - precedes_timers_of({self.instances.number}))")
                    self._arm("after")
            self._collect_restamped(now)

    def _end_period(self, now: str) -> None:
        code, timed = self.code, bool(self._window.timeout_ms)
        with code.when(f"{self._due} is not None" if timed else None), self.sink.chunk(now):
            self.end_batch(now, expired_ts="stamp")
        if timed:
            with code.block("else"):  # all of it has been released already
                if self._waiting:
                    code.line(f"{self._waiting}.clear()")
                else:
                    self.sink.reset()
            code.line(f"{self._opened} = {now}")

    def _arm(self, after: str) -> None:
        timeout_ms = self._window.timeout_ms
        self.code.line(f"{self._due} = {after} + {timeout_ms} - ({after} - {self._opened}) % {timeout_ms}")
        self.instances.schedule(self._timer, self._due)

    def _collect_restamped(self, now: str) -> None:
        if self._window.restamped is None:
            self.collect(now)
            return
        at, origin = VALUES + self._window.restamped, "(e,)" if self.sink.raw else f"e[{ORIGIN}]"
        self.code.line(f"x = (None, e[{TS}], {origin}, *e[{VALUES}:{at}], {self._end}, *e[{at + 1}:])")
        self.collect(now, "x")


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
    """Each hop releases, as one batch, the rows of the duration before it. Hops align to the epoch.

    Rows that are merely aggregated slide through the aggregates, so that each is handled twice however long it stays.
    """

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: HoppingWindow) -> None:
        self._duration_ms = window.duration_ms
        super().__init__(code, scan, instances, sink, TimeBatchWindow(window.hop_ms, 0, streaming=False))

    def collect(self, now: str, event: str = "e") -> None:
        self.code.line(f"{self._arrived}.append({event})")

    def _end_period(self) -> None:
        code = self.code
        rows, self._arrived = self.queue("rows"), self.queue("arrived")
        code.line(f"horizon = now - {self._duration_ms}")
        with code.block(f"while {rows} and {rows}[0][{TS}] < horizon"):
            code.line(f"x = {rows}.popleft()")
            if self._folds:
                self.row(Rows.EXPIRED, "x", "now")
        with code.block(f"while {self._arrived}"):
            code.line(f"x = {self._arrived}.popleft()")
            with code.when(f"{rows} or x[{TS}] >= horizon"):
                code.line(f"{rows}.append(x)")
                if self._folds:
                    super().collect("now", "x")
        if self._folds:
            self.sink.select_groups("now")
        else:
            code.line(f"{self._waiting}.extend({rows})")
            self.end_batch("now")
        with code.when(rows):
            self._arm("now")
