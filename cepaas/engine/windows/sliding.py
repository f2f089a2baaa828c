"""Windows whose rows leave one at a time, oldest first."""

from cepaas.engine.code import Code
from cepaas.engine.events import TS
from cepaas.engine.sinks import Sink
from cepaas.engine.state import Instances, State
from cepaas.engine.windows.base import Unwindowed, Windowed
from cepaas.language.plan import Rows, Scan
from cepaas.language.windows import (
    DelayWindow,
    ExternalTimeWindow,
    InstantWindow,
    LengthWindow,
    TimeLengthWindow,
    TimeWindow,
)


class Length(Windowed):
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


class Instant(Unwindowed):
    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: InstantWindow) -> None:
        super().__init__(code, scan, instances, sink)

    def take(self, now: str) -> None:
        super().take(now)
        self.row(Rows.EXPIRED, "e", now)


class Time(Windowed):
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
        self._expire(now, appending=True)
        self._trim(now)
        if self._due:
            with self.code.when(f"{self._due} is None"):
                self._arm(now)
        super().take(now)

    def _trim(self, now: str) -> None:
        pass

    def _expire(self, now: str, appending: bool = False) -> None:
        code = self.code
        code.line(f"window = {self._rows}", f"horizon = {now} - {self._duration_ms}")
        fresh = appending and now == f"e[{TS}]"  # such a row stops the loop, which then need not test for an empty one
        if fresh:
            code.line("window.append(e)")
        with code.block(f"while {'' if fresh else 'window and '}window[0][{TS}] <= horizon"):
            code.line("x = window.popleft()")
            self.row(Rows.EXPIRED, "x", now)
        if appending and not fresh:
            code.line("window.append(e)")

    def _arm(self, now: str) -> None:
        self.code.line(
            f"{self._due} = max(window[0][{TS}] + {self._duration_ms}, {now})"
        )  # a held-back row may be overdue
        self.instances.schedule(self._timer, str(self._due))

    def sweep(self, state: State, now_ms: int) -> int:
        if not self._due:
            self.code.namespace[self._expire_function](state, now_ms, None)
        return super().sweep(state, now_ms)


class TimeLength(Time):
    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: TimeLengthWindow) -> None:
        super().__init__(code, scan, instances, sink, TimeWindow(window.duration_ms))
        self._length = window.length

    def _trim(self, now: str) -> None:
        with self.code.when(f"len(window) > {self._length}"):
            self.code.line("x = window.popleft()")
            self.row(Rows.EXPIRED, "x", now)


class ExternalTime(Windowed):
    """An event without a time has no place in the window, and is left out."""

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: ExternalTimeWindow) -> None:
        super().__init__(code, scan, instances, sink)
        self._window = window
        self._rows = self.queue("rows")

    def take(self, now: str) -> None:
        code, time = self.code, self._window.time
        with code.when(f"(stamp := {self.values_of('e').value(time)}) is not None"):
            code.line(f"window = {self._rows}")
            with code.block("while window"):
                code.line("x = window[0]")
                with code.when(f"{self.values_of('x').value(time)} > stamp - {self._window.duration_ms}"):
                    code.line("break")
                code.line("window.popleft()")
                self.row(Rows.EXPIRED, "x", now, ts="stamp")
            code.line("window.append(e)")
            super().take(now)


class Delay(Windowed):
    """The other side of a join finds the rows that are still waiting."""

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: DelayWindow) -> None:
        super().__init__(code, scan, instances, sink)
        self._window = window
        self._rows = self.queue("rows")
        with code.function("release", "s", "now", "key") as function, sink.chunk("now"):
            self._timer = instances.timer(function)
            code.line(f"window = {self._rows}")
            with code.block(f"while window and window[0][{TS}] + {window.duration_ms} <= now"):
                code.line("x = window.popleft()")
                sink.drop("x", scan.window_condition)
                self.row(Rows.CURRENT, "x", "now", ts="now")
            with code.when("window"):
                self._arm("now")

    def take(self, now: str) -> None:
        self.code.line(f"{self._rows}.append(e)")
        self.sink.keep("e", self.scan.window_condition)
        with self.code.when(f"len({self._rows}) == 1"):
            self._arm(now)

    def _arm(self, now: str) -> None:
        self.instances.schedule(self._timer, f"max({self._rows}[0][{TS}] + {self._window.duration_ms}, {now})")
