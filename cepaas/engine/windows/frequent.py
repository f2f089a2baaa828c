"""Windows that hold the latest row of each frequent key.

A row that a newer one of its key replaces does not expire, so it stays in the aggregates, as in Siddhi.
"""

import math
from typing import Any

from cepaas.engine.code import Code
from cepaas.engine.sinks import Sink
from cepaas.engine.snapshots import EventReader, EventWriter, as_key
from cepaas.engine.state import Instances, State
from cepaas.engine.windows.base import Windowed
from cepaas.language.plan import Rows, Scan
from cepaas.language.windows import FrequentWindow, LossyFrequentWindow


class _Counting(Windowed):
    """A dictionary from key to its entry: the latest row, a count, and how many rows the count may have missed."""

    def __init__(
        self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: FrequentWindow | LossyFrequentWindow
    ) -> None:
        super().__init__(code, scan, instances, sink)
        self._key = window.key
        self._cell = instances.cell("{}")

    def count_if_known(self) -> None:
        """Leaves `entries`, the row's key in `name`, and its `entry`, which is None for a new key."""
        code = self.code
        code.line(f"entries = s[{self._cell}]", f"name = {self.values_of('e').key(self._key)}")
        with code.when("(entry := entries.get(name)) is not None"):
            code.line("x = entry[0]", "entry[0] = e", "entry[1] += 1")
            self.sink.drop("x", self.scan.window_condition)

    def expire_where(self, condition: str, now: str) -> None:
        with self.code.block("for rare, other in list(entries.items())"), self.code.when(condition):
            self.code.line("x = entries.pop(rare)[0]")
            self.row(Rows.EXPIRED, "x", now)

    def sweep(self, state: State, now_ms: int) -> int:
        return len(state[self._cell]) or super().sweep(state, now_ms)

    def dump(self, state: State, events: EventWriter) -> Any:
        entries = [[key, events.one(row), *counts] for key, (row, *counts) in state[self._cell].items()]
        return super().dump(state, events) | {"entries": entries}

    def load(self, state: State, saved: Any, events: EventReader) -> None:
        super().load(state, saved, events)
        state[self._cell] = {as_key(key): [events.one(row), *counts] for key, row, *counts in saved["entries"]}


class Frequent(_Counting):
    """Misra and Gries's summary. Each decrement undoes one row's increment, so a row's share of them is constant."""

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: FrequentWindow) -> None:
        super().__init__(code, scan, instances, sink, window)
        self._length = window.length

    def take(self, now: str) -> None:
        code = self.code
        self.count_if_known()
        with code.block("else"):
            with code.when(f"len(entries) == {self._length}"):
                with code.block("for other in entries.values()"):
                    code.line("other[1] -= 1")
                self.expire_where("not other[1]", now)
            with code.when(f"len(entries) < {self._length}"):
                code.line("entry = entries[name] = [e, 1, 0]")
        with code.when("entry"):
            super().take(now)


class LossyFrequent(_Counting):
    """Manku and Motwani's lossy counting: rare keys are pruned after each bucket of 1 / error rows."""

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: LossyFrequentWindow) -> None:
        super().__init__(code, scan, instances, sink, window)
        self._share = window.support - window.error
        self._width = math.ceil(1 / window.error)
        self._total = self.number("total")

    def take(self, now: str) -> None:
        code, total, width = self.code, self._total, self._width
        code.line(f"{total} = ({total} or 0) + 1")
        self.count_if_known()
        with code.block("else"):
            code.line(f"entry = entries[name] = [e, 1, ({total} - 1) // {width}]")
        with code.when(f"entry[1] >= {code.constant(self._share)} * {total}"):
            super().take(now)
        with code.when(f"not {total} % {width}"):
            self.expire_where(f"other[1] + other[2] <= {total} // {width}", now)
