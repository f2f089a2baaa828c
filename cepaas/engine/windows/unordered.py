"""Windows whose rows do not leave in the order in which they came."""

from collections import OrderedDict
from dataclasses import dataclass
from heapq import heappop, heappush
from operator import itemgetter
from typing import Any

from cepaas.engine.code import Code
from cepaas.engine.events import TS
from cepaas.engine.sinks import Sink
from cepaas.engine.snapshots import EventReader, EventWriter, as_key
from cepaas.engine.state import Instances, State
from cepaas.engine.windows.base import Windowed
from cepaas.language.plan import Rows, Scan
from cepaas.language.windows import SessionWindow, SortWindow


@dataclass(frozen=True, slots=True)
class _Reversed:
    value: Any

    def __lt__(self, other: "_Reversed") -> bool:
        return bool(other.value < self.value)


def sort_rank(value: Any, descending: bool) -> tuple[Any, ...]:
    """The lower it is, the sooner the row leaves. Nulls and NaNs leave first in either direction."""
    if value is None or value != value:
        return 0, 0
    return 1, value if descending else _Reversed(value) if isinstance(value, str) else -value


class Sort(Windowed):
    """A heap of (rank, ..., -serial number, row), so that its top is the last-ranked row: the newest, on a tie."""

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: SortWindow) -> None:
        super().__init__(code, scan, instances, sink)
        self._window = window
        self._heap, serial = instances.cell("[]"), instances.cell("0")
        with code.function("enter", "s", "e") as self._enter:
            values, rank = self.values_of("e"), code.helper(sort_rank)
            ranks = [f"*{rank}({values.value(value)}, {descending})" for value, descending in window.order]
            code.line(f"s[{serial}] -= 1")
            code.line(f"{code.helper(heappush)}(s[{self._heap}], ({', '.join(ranks)}, s[{serial}], e))")

    def take(self, now: str) -> None:
        code = self.code
        code.line(f"{self._enter}(s, e)")
        super().take(now)
        with code.when(f"len(s[{self._heap}]) > {self._window.length}"):
            code.line(f"x = {code.helper(heappop)}(s[{self._heap}])[-1]")
            self.row(Rows.EXPIRED, "x", now)

    def sweep(self, state: State, now_ms: int) -> int:
        return len(state[self._heap])

    def dump(self, state: State, events: EventWriter) -> Any:
        return events.many(entry[-1] for entry in sorted(state[self._heap], key=itemgetter(-2), reverse=True))

    def load(self, state: State, saved: Any, events: EventReader) -> None:
        for row in events.many(saved):
            self.code.namespace[self._enter](state, row)


class Session(Windowed):
    """A session is [the time of its last row, its key, its rows]. They are kept in order of ending, under one timer."""

    def __init__(self, code: Code, scan: Scan, instances: Instances, sink: Sink, window: SessionWindow) -> None:
        super().__init__(code, scan, instances, sink)
        self._window = window
        self._all = instances.cell(f"{code.helper(OrderedDict)}()")
        self._latest = instances.cell("{}")
        self._due = self.number("due_ms")
        self._stay_ms = window.gap_ms + window.latency_ms
        with code.function("end_sessions", "s", "now", "key") as function, sink.chunk("now"):
            self._timer = instances.timer(function)
            code.line(f"{self._due} = None")
            with code.block(f"while s[{self._all}]"):
                code.line(f"session = next(iter(s[{self._all}].values()))")
                with code.when(f"session[0] + {self._stay_ms} > now"):
                    self._arm()
                    code.line("break")
                code.line(f"del s[{self._all}][id(session)]")
                with code.when(f"s[{self._latest}].get(session[1]) is session"):
                    code.line(f"del s[{self._latest}][session[1]]")
                with code.block("for x in session[2]"):
                    self.row(Rows.EXPIRED, "x", "now", ts=f"x[{TS}]")

    def take(self, now: str) -> None:
        code, window = self.code, self._window
        code.line(f"name = {self.values_of('e').value(window.key) if window.key else None}")
        code.line(f"session = s[{self._latest}].get(name)")
        # At the very end of its gap, a session is still open only to an event from a timer that precedes this query's.
        clock = f"{now} - precedes_timers_of({self.instances.number})"
        with code.when(f"session is None or session[0] + {window.gap_ms} <= {clock}"):
            code.line(
                f"session = s[{self._latest}][name] = [{now}, name, []]", f"s[{self._all}][id(session)] = session"
            )
        code.line(f"session[0] = {now}", "session[2].append(e)", f"s[{self._all}].move_to_end(id(session))")
        with code.when(f"{self._due} is None"):
            self._arm()
        super().take(now)

    def _arm(self) -> None:
        self.code.line(f"{self._due} = session[0] + {self._stay_ms}")
        self.instances.schedule(self._timer, self._due)

    def sweep(self, state: State, now_ms: int) -> int:
        return sum(len(rows) for _, _, rows in state[self._all].values())

    def dump(self, state: State, events: EventWriter) -> Any:
        sessions = [[last_ms, key, events.many(rows)] for last_ms, key, rows in state[self._all].values()]
        return super().dump(state, events) | {"sessions": sessions}

    def load(self, state: State, saved: Any, events: EventReader) -> None:
        super().load(state, saved, events)
        for last_ms, key, rows in saved["sessions"]:
            session = [last_ms, as_key(key), list(events.many(rows))]
            state[self._all][id(session)] = state[self._latest][session[1]] = session
