"""Writes the code for a join.

Each side is the sink of its own window. It keeps the rows that are in that window, hashed on the join's equalities,
and each row that enters or leaves probes the other side, oldest first. The row found there is `o`.
"""

from collections import deque
from collections.abc import Container
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from cepaas.engine import equalities, windows
from cepaas.engine.aggregates import Removal
from cepaas.engine.bags import Bag
from cepaas.engine.code import Code
from cepaas.engine.events import ORIGIN, TS
from cepaas.engine.ledger import Ledger
from cepaas.engine.lookups import Tables
from cepaas.engine.selection import Selector
from cepaas.engine.snapshots import EventReader, EventWriter
from cepaas.engine.state import Arrival, Instances, State
from cepaas.engine.values import Values
from cepaas.language.expressions import Captured, Expression
from cepaas.language.plan import Buckets, Join, Rows, Scan
from cepaas.language.windows import DelayWindow, LengthWindow, TimeLengthWindow, TimeWindow, alters

_FIRST_IN_FIRST_OUT = LengthWindow | TimeWindow | TimeLengthWindow | DelayWindow


def removal(join: Join) -> Removal:
    return Removal.ANY_ORDER if join.expiring else Removal.NEVER


class JoinGenerator:
    def __init__(
        self, code: Code, join: Join, instances: Instances, selector: Selector, tables: Tables, raw: Container[str]
    ) -> None:
        self.code = code
        self.join = join
        self.instances = instances
        self.selector = selector
        self.tables = tables
        self.raw_streams = raw
        scans = join.scans
        kept = {number: scan for number, scan in scans.items() if scan.window and join.sides[1 - number].triggers}
        self.stores = {number: _Store(self, number, scan) for number, scan in kept.items()}
        self.ledger = Ledger(code, instances, join.expiring) if selector.aggregates and join.expiring else None
        self._scans = [windows.generator_for(code, scan, instances, _Side(self, n, scan)) for n, scan in scans.items()]

    def receive(self, arrival: Arrival) -> None:
        """In a self join each event goes to the left side and then to the right, so that it meets itself once."""
        generators = [generator for generator in self._scans if generator.scan.stream.name == arrival.stream]
        singly = arrival.chunked and len(generators) > 1
        with self.code.block("for e in rows") if singly else nullcontext():
            for generator in generators:
                generator.receive(replace(arrival, chunked=False) if singly else arrival)


class _Store:
    """The rows in one side's window: a dictionary from the key that the other side probes with to a queue."""

    def __init__(self, join: JoinGenerator, number: int, scan: Scan) -> None:
        def is_stored(part: Expression) -> bool:
            return isinstance(part, Captured) and part.capture == number

        def can_key(value: Expression) -> bool:
            reads = [part for part in value.walk() if isinstance(part, Captured) or equalities.varies(part)]
            return bool(reads) and all(map(is_stored, reads))

        self._code = code = join.code
        self.lookup = equalities.split(join.join.condition, can_key, is_stored)
        self._queued = isinstance(scan.window, _FIRST_IN_FIRST_OUT)
        self.cell = join.instances.cell("{}")
        join.instances.add_part("stored", self)
        with code.function("store", "s", "e") as self._add:
            self.change(Rows.CURRENT, "e")

    def change(self, kind: Rows, event: str) -> None:
        """A row may leave that was never kept."""
        code, guards = self._code, list[str]()
        key = Values(code, captured=lambda *_: (event, True)).key(self.lookup.stored, guards)
        with code.when(*guards):  # a null equals nothing, so such a row need not be kept
            code.line(f"bucket = s[{self.cell}].get(bucket_key := {key})")
            if kind is Rows.CURRENT:
                with code.when("bucket is None"):
                    code.line(f"bucket = s[{self.cell}][bucket_key] = {code.helper(deque if self._queued else Bag)}()")
                code.line(f"bucket.append({event})")
                return
            with code.when("bucket", f"bucket[0] is {event}" if self._queued else f"bucket.discard({event})"):
                if self._queued:
                    code.line("bucket.popleft()")
                with code.when("not bucket"):
                    code.line(f"del s[{self.cell}][bucket_key]")

    def candidates(self, values: Values) -> str:
        found = f"s[{self.cell}].get({values.key(self.lookup.probe)}, "
        return found + ("())" if self._queued else f"{self._code.bind({}, 'nothing')}).values()")

    def sweep(self, state: State, now_ms: int) -> int:
        return len(state[self.cell])  # the window counts the rows

    def dump(self, state: State, events: EventWriter) -> Any:
        buckets = state[self.cell].values()
        return events.many(row for bucket in buckets for row in (bucket if self._queued else bucket.values()))

    def load(self, state: State, saved: Any, events: EventReader) -> None:
        for row in events.many(saved):
            self._code.namespace[self._add](state, row)


class _Side:
    aggregates = False

    def __init__(self, join: JoinGenerator, number: int, scan: Scan) -> None:
        self._join = join
        self._number = number
        self._scan = scan
        self.raw = scan.stream.name in join.raw_streams
        self._side, self._other = join.join.sides[number], join.join.sides[1 - number]

    def wants(self, kind: Rows) -> bool:
        return True

    def chunk(self, now: str) -> AbstractContextManager[None]:
        return nullcontext()  # each row's pairs are a chunk of their own

    def select_groups(self, now: str) -> None:
        raise AssertionError

    def reset(self) -> None:
        pass

    def keep(self, event: str, condition: Expression | None) -> None:
        if store := self._join.stores.get(self._number):
            with self._join.code.when(self._test(event, condition)):
                store.change(Rows.CURRENT, event)

    def drop(self, event: str, condition: Expression | None) -> None:
        """The condition is not tested again: it may read a table, which may have changed."""
        code, ledger = self._join.code, self._join.ledger
        if store := self._join.stores.get(self._number):
            store.change(Rows.EXPIRED, event)
        if ledger and self._number in ledger.sides:
            with code.block(f"for pair in {ledger.pairs}.take({self._number}, {event})"):
                values = Values(
                    code, event, "pair[2]", "pair[3]", lambda n, index: (_indexed(f"pair[{n}]", index), False)
                )
                self._join.selector.pair(Rows.EXPIRED, values, "pair[4]", select=False)

    def row(
        self, kind: Rows, event: str, now: str, condition: Expression | None = None, select: bool = True, ts: str = ""
    ) -> None:
        code, selector, store = self._join.code, self._join.selector, self._join.stores.get(self._number)
        if kind is Rows.EXPIRED:
            self.drop(event, condition)
        # A delayed row can be found while it waits, and no longer once it has come out.
        stores = store and kind is Rows.CURRENT and not isinstance(self._scan.window, DelayWindow)
        counts = selector.aggregates and kind is Rows.CURRENT
        probes = self._side.triggers and kind in self._scan.passes and (counts or selector.wants(kind))
        if not (stores or probes):
            return
        with code.when(self._test(event, condition)):
            if store and stores:
                store.change(kind, event)
            if probes:
                with selector.chunk(now):
                    self._probe(kind, event, now, ts or (f"{event}[{TS}]" if kind is Rows.CURRENT else now))
                if self._scan.window is None:
                    selector.reset()
                    if self._join.ledger:
                        code.line(f"{self._join.ledger.pairs}.clear()")

    def _test(self, event: str, condition: Expression | None) -> str | None:
        return Values(self._join.code, event, f"{event}[{TS}]", f"{event}[{TS}]").test(condition)

    def _probe(self, kind: Rows, event: str, now: str, ts: str) -> None:
        code = self._join.code
        paired, alone = (Values(code, event, ts, now, partial(self._captured, event, row)) for row in ("o", "None"))
        rows, rest = self._candidates(paired)
        can_fail = isinstance(self._other.source, Buckets)  # which is not the same as finding nothing
        with code.when(f"(buckets := {rows}) is not None" if can_fail else None):
            if self._side.outer:
                code.line("lonely = True")
            with code.block(f"for o in {'buckets' if can_fail else rows}"), code.when(paired.test(rest)):
                if self._side.outer:
                    code.line("lonely = False")
                self._pair(kind, paired, event, "o")
            if self._side.outer:
                with code.when("lonely"):
                    self._pair(kind, alone, event, None)

    def _pair(self, kind: Rows, values: Values, event: str, other: str | None) -> None:
        """An expired pair is only selected. The ledger has taken out of the aggregates what was to leave them."""
        code, ledger, behind = self._join.code, self._join.ledger, self._evidence(event, other)
        if ledger and kind is Rows.CURRENT:
            left, right = (event, other) if self._number == 0 else (other, event)
            code.line(f"{ledger.pairs}.add(({left}, {right}, {values.ts}, {values.now}, causes := {behind}))")
            behind = "causes"
        self._join.selector.pair(kind, values, behind, update=kind is Rows.CURRENT)

    def _candidates(self, values: Values) -> tuple[str, Expression | None]:
        other, condition, tables = 1 - self._number, self._join.join.condition, self._join.tables
        source = self._other.source

        def column_of(part: Expression) -> int | None:
            return part.column if isinstance(part, Captured) and part.capture == other else None

        if isinstance(source, Buckets):
            return tables.aggregations[source.schema.name].candidates(source, condition, column_of, values)
        if not isinstance(source, Scan):
            rows, rest = tables.candidates(source.schema.name, condition, column_of, values)
            return f"{rows}.values()", rest
        store = self._join.stores.get(other)
        return (store.candidates(values), store.lookup.rest) if store else ("()", None)

    def _captured(self, event: str, other: str, number: int, index: int) -> tuple[str, bool]:
        name = _indexed(event if number == self._number else other, index)
        return name, name != "None"

    def _evidence(self, event: str, other: str | None) -> str:
        names = (event, other) if self._number == 0 else (other, event)
        parts = [
            name if self._is_raw(side.source) else f"*{name}[{ORIGIN}]"
            for name, side in zip(names, self._join.join.sides, strict=True)
            if name
        ]
        return f"[{', '.join(parts)}]"

    def _is_raw(self, source: object) -> bool:
        return isinstance(source, Scan) and source.stream.name in self._join.raw_streams and not alters(source.window)


def _indexed(row: str, index: int) -> str:
    return row if index in (0, -1) else "None"
