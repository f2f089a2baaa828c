"""A named window that is read inside a partition. One query keeps the window, and marks each row that it passes on as
entering or leaving. Those rows find their keys like any events, and each key follows the ones that reach it."""

from collections import deque

from cepaas.engine.code import Code
from cepaas.engine.events import TS, VALUES, Event, has_nan
from cepaas.engine.sinks import Passing, Sink
from cepaas.engine.state import Instances
from cepaas.engine.windows.base import Windowed
from cepaas.language.expressions import Expression
from cepaas.language.plan import Rows, Scan
from cepaas.language.windows import Window


class Marking(Passing):
    """Hands each row to the selection with its mark as one more value."""

    _code: Code

    def __init__(self, code: Code, sink: Sink) -> None:
        super().__init__(sink, Rows.ALL)
        object.__setattr__(self, "_code", code)  # the base class is frozen

    def row(
        self, kind: Rows, event: str, now: str, condition: Expression | None = None, select: bool = True, ts: str = ""
    ) -> None:
        self._code.line(f"marked = (*{event}, {kind is Rows.CURRENT})")
        super().row(kind, "marked", now, condition, select, ts)


class Relayed(Windowed):
    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: Window) -> None:
        super().__init__(code, scan, instances, sink)
        self._rows = self.queue("rows")

    def take(self, now: str) -> None:
        code = self.code
        with code.when("e[-1]"):
            code.line(f"{self._rows}.append(e)")
            super().take(now)
        with code.block(f"elif x := {code.helper(take_alike)}({self._rows}, e)"):
            self.row(Rows.EXPIRED, "x", now, ts=f"e[{TS}]")


def take_alike(rows: deque[Event], leaving: Event) -> Event | None:
    """The oldest row with the same values. A key that began after the row had entered has none."""
    values = leaving[VALUES:-1]
    for position, row in enumerate(rows):
        if row[VALUES:-1] == values or (has_nan(values) and repr(row[VALUES:-1]) == repr(values)):
            del rows[position]
            return row
    return None
