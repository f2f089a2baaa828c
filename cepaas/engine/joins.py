"""Writes the code for a join.

Each side is the sink of its own window. It keeps the rows that are in that window, hashed on the join's equalities,
and each row that enters or leaves probes the other side, oldest first. The row found there is `o`.
"""

from collections import deque
from collections.abc import Container
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from cepaas.engine import equalities, windows
from cepaas.engine.code import Code
from cepaas.engine.events import ORIGIN, TS
from cepaas.engine.lookups import Tables
from cepaas.engine.selection import Selector
from cepaas.engine.snapshots import EventReader, EventWriter
from cepaas.engine.state import Arrival, Instances, State
from cepaas.engine.values import Values
from cepaas.language.expressions import Captured, Expression
from cepaas.language.plan import Join, Rows, Scan, Table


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
        scans = {number: side.source for number, side in enumerate(join.sides) if isinstance(side.source, Scan)}
        self.stores = {n: _Store(self, n) for n, scan in scans.items() if scan.window and join.sides[1 - n].triggers}
        self._scans = [windows.generator_for(code, scan, instances, _Side(self, n, scan)) for n, scan in scans.items()]

    def receive(self, arrival: Arrival) -> None:
        for generator in self._scans:  # the left side first, so that in a self join an event meets itself once
            if generator.scan.stream.name == arrival.stream:
                generator.receive(arrival)


class _Store:
    """The rows in one side's window: a dictionary from the key that the other side probes with to a queue."""

    def __init__(self, join: JoinGenerator, number: int) -> None:
        def is_stored(part: Expression) -> bool:
            return isinstance(part, Captured) and part.capture == number

        def can_key(value: Expression) -> bool:
            reads = [part for part in value.walk() if isinstance(part, Captured) or equalities.varies(part)]
            return bool(reads) and all(map(is_stored, reads))

        self._code = code = join.code
        self.lookup = equalities.split(join.join.condition, can_key, is_stored)
        self.cell = join.instances.cell("{}")
        join.instances.add_part("stored", self)
        with code.function("store", "s", "e") as self._add:
            self.change(Rows.CURRENT, "e")

    def change(self, kind: Rows, event: str) -> None:
        code, guards = self._code, list[str]()
        key = Values(code, captured=lambda *_: (event, True)).key(self.lookup.stored, guards)
        with code.when(*guards):  # a null equals nothing, so such a row need not be kept
            code.line(f"bucket = s[{self.cell}].get(bucket_key := {key})")
            if kind is Rows.CURRENT:
                with code.when("bucket is None"):
                    code.line(f"bucket = s[{self.cell}][bucket_key] = {code.helper(deque)}()")
                code.line(f"bucket.append({event})")
                return
            with code.when("bucket", f"{event} in bucket"):
                code.line(f"bucket.remove({event})")
                with code.when("not bucket"):
                    code.line(f"del s[{self.cell}][bucket_key]")

    def sweep(self, state: State, now_ms: int) -> int:
        return len(state[self.cell])  # the window counts the rows

    def dump(self, state: State, events: EventWriter) -> Any:
        return events.many(row for bucket in state[self.cell].values() for row in bucket)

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
        pass

    def drop(self, event: str, condition: Expression | None) -> None:
        pass

    def row(
        self, kind: Rows, event: str, now: str, condition: Expression | None = None, select: bool = True, ts: str = ""
    ) -> None:
        code, selector = self._join.code, self._join.selector
        with code.when(Values(code, event, f"{event}[{TS}]", f"{event}[{TS}]").test(condition)):
            if store := self._join.stores.get(self._number):
                store.change(kind, event)
            if self._side.triggers and kind in self._scan.passes and (selector.wants(kind) or selector.aggregates):
                with selector.chunk(now):
                    self._probe(kind, event, now, ts or (f"{event}[{TS}]" if kind is Rows.CURRENT else now))
                if self._scan.window is None:
                    selector.reset()

    def _probe(self, kind: Rows, event: str, now: str, ts: str) -> None:
        code = self._join.code
        paired, alone = (Values(code, event, ts, now, partial(self._captured, event, other)) for other in ("o", "None"))
        rows, rest = self._candidates(paired)
        if self._side.outer:
            code.line("lonely = True")
        with code.block(f"for o in {rows}"), code.when(paired.test(rest)):
            if self._side.outer:
                code.line("lonely = False")
            self._join.selector.pair(kind, paired, self._evidence(event, "o"))
        if self._side.outer:
            with code.when("lonely"):
                self._join.selector.pair(kind, alone, self._evidence(event, None))

    def _candidates(self, values: Values) -> tuple[str, Expression | None]:
        other = 1 - self._number
        if isinstance(self._other.source, Table):

            def column_of(part: Expression) -> int | None:
                return part.column if isinstance(part, Captured) and part.capture == other else None

            name, condition = self._other.source.schema.name, self._join.join.condition
            rows, rest = self._join.tables.candidates(name, condition, column_of, values)
            return f"{rows}.values()", rest
        if (store := self._join.stores.get(other)) is None:
            return "()", None
        return f"s[{store.cell}].get({values.key(store.lookup.probe)}, ())", store.lookup.rest

    def _captured(self, event: str, other: str, number: int, index: int) -> tuple[str, bool]:
        name = "None" if index not in (0, -1) else event if number == self._number else other
        return name, name != "None"

    def _evidence(self, event: str, other: str | None) -> str:
        names = (event, other) if self._number == 0 else (other, event)
        parts = [
            name if side.schema.name in self._join.raw_streams else f"*{name}[{ORIGIN}]"
            for name, side in zip(names, self._join.join.sides, strict=True)
            if name
        ]
        return f"[{', '.join(parts)}]"
