"""Joins by nested loops, and tables as lists."""

from dataclasses import replace

from cepaas.language.plan import Rows, Scan
from cepaas.language.windows import DelayWindow
from tests.engine.reference.values import Row, evaluate
from tests.engine.reference.windows import DROPPED, KEPT, RESET, Window

WITHDRAWN = "withdrawn"  # the pair leaves the aggregates, and is not selected


class Joiner:
    def __init__(self, join, tables):
        self.join = join
        sources = [side.source for side in join.sides]
        self.windows = {n: Window(each.window, joined=True) for n, each in enumerate(sources) if isinstance(each, Scan)}
        self.rows = [[] if isinstance(source, Scan) else tables[source.schema.name] for source in sources]
        self.entered = []

    @property
    def due(self):
        return min((window.due for window in self.windows.values() if window.due is not None), default=None)

    def fire(self, now):
        number = next(number for number, window in self.windows.items() if window.due == now)
        return self.probe(number, self.windows[number].fire(now), now)

    def receive(self, rows, now):
        scans = {number: self.join.sides[number].source for number in self.windows}
        readers = [number for number, scan in scans.items() if scan.stream.name == rows[0].stream]
        for together in [[row] for row in rows] if len(readers) > 1 else [rows]:
            for number in readers:
                accepted = [row for row in together if evaluate(scans[number].condition, row, now)]
                for chunk in self.windows[number].receive(accepted, now):
                    yield from self.probe(number, chunk, now)

    def probe(self, number, chunk, now):
        side = self.join.sides[number]
        delays = isinstance(side.source.window, DelayWindow)
        for kind, row in chunk:
            if kind in (Rows.EXPIRED, DROPPED):
                self.rows[number] = [other for other in self.rows[number] if other is not row]
                if side.triggers and not delays:
                    yield [(WITHDRAWN, pair) for pair in self.entered if row in pair.captures[number]]
                    self.entered = [pair for pair in self.entered if row not in pair.captures[number]]
            if kind in (RESET, DROPPED) or not evaluate(side.source.window_condition, row, now):
                continue
            if kind is KEPT or (kind is Rows.CURRENT and side.source.window and not delays):
                self.rows[number].append(row)
            if side.triggers and kind is not KEPT:
                ts = self.windows[number].stamp(kind, row, now)
                pairs = [paired(number, row, [other], ts) for other in self.rows[1 - number]]
                pairs = [pair for pair in pairs if evaluate(self.join.condition, pair, now)]
                pairs = pairs or [paired(number, row, [], ts)] * side.outer
                self.entered += pairs * (kind is Rows.CURRENT)
                yield [(kind, pair) for pair in pairs]
                if not side.source.window:
                    self.entered = []
                    yield [(RESET, None)]


def paired(number, row, others, ts):
    causes = [cause for each in (row, *others) for cause in each.causes]
    return Row(ts, causes=causes, captures=[others, [row]] if number else [[row], others])


def write(change, rows, event, now):
    """Apply one selected event to a table's rows."""

    def has_room(row, replaced=None):
        key = change.table.primary_key
        return not (
            key and any(all(old.values[c] == row.values[c] for c in key) for old in rows if old is not replaced)
        )

    candidates = [] if change.action == "insert" else rows
    found = [old for old in candidates if evaluate(change.condition, replace(event, stored=old), now)]
    for old in found:
        if change.action == "delete":
            rows.remove(old)
            continue
        assigned = {column: evaluate(value, replace(event, stored=old), now) for column, value in change.assignments}
        new = replace(event, values=tuple(assigned.get(column, value) for column, value in enumerate(old.values)))
        if has_room(new, old):
            rows[rows.index(old)] = new
    if change.action in ("insert", "upsert") and not found and has_room(event):
        rows.append(event)
