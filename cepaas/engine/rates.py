"""Output rates. A limiter stands between a selection and its stream, and decides which rows go on, and when."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from cepaas.engine.code import Code
from cepaas.engine.events import VALUES, Event
from cepaas.engine.selection import Outlet
from cepaas.engine.snapshots import EventReader, EventWriter, as_key
from cepaas.engine.state import Instances, State
from cepaas.language.plan import Query, Rate, Rows


class Limiter:
    """It takes rows that carry two more values: their group, and whether they only say that something has gone."""

    def __init__(self, code: Code, query: Query, rate: Rate, instances: Instances, outlet: Outlet) -> None:
        self._rate = rate
        self._instances = instances
        by_group = query.selection.aggregates or query.selection.group_by or query.inserts is not Rows.ALL
        self._one_for_each_group = rate.keeps == "last" or (rate.keeps == "snapshot" and bool(by_group))
        self._rows = instances.cell("{}")  # held back, by group or else by serial number
        self._lists_window = rate.keeps == "snapshot" and not by_group
        self._serials = instances.cell("{}")  # where it lists a window: the rows' serial numbers, by their values
        self._marks = instances.cell("{}")  # for `first`: each group's count, or when its last row passed
        self._count = instances.cell("0")
        self._due = instances.cell("None")
        self._start = instances.cell("now" if self._ticks else "None")
        instances.add_part("rate", self)
        name = code.bind(self, "limiter")

        def send(rows: str, now: str) -> None:
            with code.when(f"(released := {name}.take(s, {rows}, {now}, {instances.key}))"):
                outlet.send_many("released", now)

        self.outlet = Outlet(outlet.collects, lambda row, now: send(f"({row},)", now), send, tags=True)
        if self._ticks:
            instances.eager = True
            with (
                code.function("tick", "s", "now", "key") as function,
                code.when(f"(released := {name}.tick(s, now, key))"),
            ):
                outlet.send_many("released", "now")
            self._timer = instances.timer(function, last=True)
        elif rate.period_ms:
            instances.lifetime_ms = min(instances.lifetime_ms or rate.period_ms, rate.period_ms)

    @property
    def _ticks(self) -> bool:
        return self._rate.period_ms is not None and self._rate.keeps != "first"

    def take(self, state: State, rows: Sequence[Event], now_ms: int, key: Any) -> list[Event]:
        if self._rate.keeps == "first":
            return [row[:-2] for row in rows if self._is_first(state[self._marks], row[-2], now_ms)]
        released: list[Event] = []
        held = state[self._rows]
        for row in rows:
            event, group, gone = row[:-2], row[-2], row[-1] and self._rate.keeps == "snapshot"
            state[self._count] += 1
            if not gone:
                self._hold(state, group if self._one_for_each_group else state[self._count], event)
            elif self._one_for_each_group:
                held.pop(group, None)
            elif serials := state[self._serials].pop(text := repr(event[VALUES:]), None):
                del held[serials.popleft()]
                if serials:
                    state[self._serials][text] = serials
            if state[self._count] == self._rate.events:
                released += self._release(state)
        if self._ticks and state[self._due] is None:
            self._arm(state, now_ms - self._instances.timers.precedes_timers_of(self._instances.number + 1), key)
        return released

    def tick(self, state: State, now_ms: int, key: Any) -> list[Event]:
        state[self._due] = None
        if self._rate.keeps != "snapshot":
            return self._release(state)
        if state[self._rows]:
            self._arm(state, now_ms, key)
        return list(state[self._rows].values())

    def _hold(self, state: State, name: Any, event: Event) -> None:
        state[self._rows][name] = event
        if self._lists_window:  # as text, because a value may be a list
            state[self._serials].setdefault(repr(event[VALUES:]), deque()).append(name)

    def _is_first(self, marks: dict[Any, int], group: Any, now_ms: int) -> bool:
        if self._rate.period_ms is None:
            assert self._rate.events is not None
            seen = marks.pop(group, 0)
            if seen + 1 < self._rate.events:
                marks[group] = seen + 1
            return seen == 0
        if group in marks and now_ms - marks[group] < self._rate.period_ms:
            return False
        marks[group] = now_ms
        return True

    def _release(self, state: State) -> list[Event]:
        released = list(state[self._rows].values())
        state[self._rows].clear()
        state[self._count] = 0
        return released

    def _arm(self, state: State, after_ms: int, key: Any) -> None:
        assert self._rate.period_ms is not None
        after_ms = max(after_ms, state[self._start])
        state[self._due] = after_ms + self._rate.period_ms - (after_ms - state[self._start]) % self._rate.period_ms
        self._instances.timers.schedule(state[self._due], self._instances.number, self._timer, key)

    # Part

    def sweep(self, state: State, now_ms: int) -> int:
        if self._rate.period_ms and state[self._marks]:
            horizon_ms = now_ms - self._rate.period_ms
            state[self._marks] = {group: at_ms for group, at_ms in state[self._marks].items() if at_ms > horizon_ms}
        return len(state[self._rows]) + len(state[self._marks]) + self._ticks

    def dump(self, state: State, events: EventWriter) -> Any:
        rows = [(group, events.one(row)) for group, row in state[self._rows].items()]
        return rows, list(state[self._marks].items()), state[self._count], state[self._due], state[self._start]

    def load(self, state: State, saved: Any, events: EventReader) -> None:
        rows, marks, state[self._count], state[self._due], state[self._start] = saved
        for name, row in rows:
            self._hold(state, as_key(name), events.one(row))
        state[self._marks] = {as_key(group): mark for group, mark in marks}
