"""Windows that retain their rows for as long as a condition on them holds."""

from cepaas.engine.aggregates import Removal
from cepaas.engine.code import Code
from cepaas.engine.events import TS
from cepaas.engine.groups import Groups
from cepaas.engine.sinks import Sink
from cepaas.engine.state import Arrival, Instances
from cepaas.engine.values import Values
from cepaas.engine.windows.base import Windowed
from cepaas.engine.windows.batches import Batch
from cepaas.language.plan import Rows, Scan
from cepaas.language.windows import FIRST, ExpressionBatchWindow, ExpressionWindow


class _Condition:
    """Its aggregates are one group of their own, `w`, so that testing it never reads the whole window."""

    def __init__(self, owner: Windowed, window: ExpressionWindow | ExpressionBatchWindow, removal: Removal) -> None:
        self._owner = owner
        self._window = window
        self._groups = None
        if window.aggregates:
            self._groups = Groups(owner.code, owner.instances, "w", window.aggregates, removal)
            owner.instances.add_part("retained", self._groups)

    def add(self, event: str) -> None:
        if self._groups:
            self._groups.add("None", event, self._owner.values_of(event))

    def remove(self, event: str) -> None:
        if self._groups:
            self._groups.remove("None", event, self._owner.values_of(event))

    def reset(self) -> None:
        if self._groups:
            self._owner.code.line(f"{self._groups.all}.clear()")

    def holds(self, event: str, first: str, now: str) -> str:
        """The test, just after `event` was added or removed. The last row is `e`."""

        def end(capture: int, index: int) -> tuple[str, bool]:
            return first if capture == FIRST else "e", True

        results = list(self._groups.results().values()) if self._groups else []
        return str(Values(self._owner.code, event, f"{event}[{TS}]", now, end, results).test(self._window.condition))


class Sliding(Windowed):
    """A row that fails the condition even on its own passes, and then expires at once."""

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: ExpressionWindow) -> None:
        super().__init__(code, scan, instances, sink)
        self._rows = self.queue("rows")
        self._condition = _Condition(self, window, Removal.IN_ORDER)

    def take(self, now: str) -> None:
        code, condition = self.code, self._condition
        code.line(f"window = {self._rows}", "window.append(e)", "x = e")
        condition.add("e")
        with code.block(f"while not (retained := {condition.holds('x', 'window[0]', now)}) and len(window) > 1"):
            self._expire(now)
        super().take(now)
        with code.when("not retained"):
            self._expire(now)

    def _expire(self, now: str) -> None:
        self.code.line("x = window.popleft()")
        self._condition.remove("x")
        self.row(Rows.EXPIRED, "x", now)


class Batched(Batch):
    """As in Siddhi, the row that ends a batch counts toward the next one's condition, whichever batch it joins."""

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: ExpressionBatchWindow) -> None:
        self.restamps = not window.streaming
        super().__init__(code, scan, instances, sink, window.streaming)
        self._window = window
        self._first = self.queue("first")  # of one row at most
        self._condition = _Condition(self, window, Removal.NEVER)

    def receive(self, arrival: Arrival) -> None:
        code, condition, now, first = self.code, self._condition, arrival.now, self._first
        with arrival.accepting(self.instances, self.scan.condition), arrival.each(), self.sink.chunk(now):
            code.line(f"oldest = {first}[0] if {first} else e", "closes = False")
            condition.add("e")
            with code.when(f"not {condition.holds('e', 'oldest', now)}"):
                code.line(f"alone = not {first}", f"{first}.clear()")
                code.line(f"closes = alone or {self.values_of('e').test(self._window.includes)}")
                condition.reset()
                condition.add("e")
                with code.when("closes" if self.streaming else "alone"):
                    self.collect(now)
                self.end_batch(now)
                if not self.streaming:
                    with code.when("closes and not alone"):
                        self._release("e", now)  # with its own time
                if self.released:
                    with code.when("alone"):
                        self.expire(now)
            with code.when("not closes"):
                with code.when(f"not {first}"):
                    code.line(f"{first}.append(e)")
                self.collect(now)
