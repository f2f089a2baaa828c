"""The pairs that a join has added to its aggregates, so that exactly those leave again.

Probing once more when a row expires would not do: by then a table has changed, or a partner has come or gone.
"""

from collections.abc import Sequence
from typing import Any

from cepaas.engine.code import Code
from cepaas.engine.events import Event
from cepaas.engine.snapshots import EventReader, EventWriter
from cepaas.engine.state import Instances, State

Pair = tuple[Any, ...]  # the left row, the right row, the timestamp, the clock and the evidence. A row may be None


class Entered:
    """One instance's. Pairs and rows are known by identity, since equal ones may well be there together."""

    __slots__ = ("_by_row", "all")

    def __init__(self, sides: Sequence[int]) -> None:
        self.all: dict[int, Pair] = {}
        self._by_row: dict[int, dict[int, dict[int, Pair]]] = {side: {} for side in sides}

    def add(self, pair: Pair) -> None:
        for side, rows in self._by_row.items():
            if pair[side] is not None:
                self.all[id(pair)] = rows.setdefault(id(pair[side]), {})[id(pair)] = pair

    def take(self, side: int, row: Event) -> list[Pair]:
        taken = list(self._by_row[side].get(id(row), {}).values())
        for pair in taken:
            del self.all[id(pair)]
            for number, rows in self._by_row.items():
                if pair[number] is not None:
                    others = rows[id(pair[number])]
                    del others[id(pair)]
                    if not others:
                        del rows[id(pair[number])]
        return taken

    def clear(self) -> None:
        self.all.clear()
        for rows in self._by_row.values():
            rows.clear()


class Ledger:
    """The part of a join that keeps its `Entered`. A pair leaves with the first of its rows on these `sides`."""

    def __init__(self, code: Code, instances: Instances, sides: Sequence[int]) -> None:
        self.sides = sides
        self._cell = instances.cell(f"{code.helper(Entered)}({tuple(sides)})")
        self.pairs = f"s[{self._cell}]"
        instances.add_part("pairs", self)

    def sweep(self, state: State, now_ms: int) -> int:
        return len(state[self._cell].all)

    def dump(self, state: State, events: EventWriter) -> Any:
        pairs = state[self._cell].all.values()
        return [[events.many(rows), ts, now, events.many(evidence)] for *rows, ts, now, evidence in pairs]

    def load(self, state: State, saved: Any, events: EventReader) -> None:
        for rows, ts, now, evidence in saved:
            state[self._cell].add((*events.many(rows), ts, now, events.many(evidence)))
