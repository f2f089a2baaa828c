"""Joins by nested loops, and tables as lists."""

from dataclasses import replace

from cepaas.language.plan import Rows, Scan
from tests.engine.reference.values import Row, evaluate
from tests.engine.reference.windows import RESET, Window


class Joiner:
    def __init__(self, join, tables):
        self.join = join
        sources = [side.source for side in join.sides]
        self.windows = {n: Window(source.window) for n, source in enumerate(sources) if isinstance(source, Scan)}
        self.rows = [[] if isinstance(source, Scan) else tables[source.schema.name] for source in sources]

    @property
    def due(self):
        return min((window.due for window in self.windows.values() if window.due is not None), default=None)

    def fire(self, now):
        number = next(number for number, window in self.windows.items() if window.due == now)
        return self.probe(number, self.windows[number].fire(now), now)

    def receive(self, rows, now):
        for number, window in self.windows.items():
            scan = self.join.sides[number].source
            if scan.stream.name == rows[0].stream:
                for chunk in window.receive([row for row in rows if evaluate(scan.condition, row, now)], now):
                    yield from self.probe(number, chunk, now)

    def probe(self, number, chunk, now):
        side = self.join.sides[number]
        for kind, row in chunk:
            if kind is RESET or not evaluate(side.source.window_condition, row, now):
                continue
            if side.source.window:
                (self.rows[number].append if kind is Rows.CURRENT else self.rows[number].remove)(row)
            if side.triggers:
                pairs = [paired(number, row, [other]) for other in self.rows[1 - number]]
                pairs = [pair for pair in pairs if evaluate(self.join.condition, pair, now)]
                yield [(kind, pair) for pair in pairs or [paired(number, row, [])] * side.outer]
                if not side.source.window:
                    yield [(RESET, None)]


def paired(number, row, others):
    causes = [cause for each in (row, *others) for cause in each.causes]
    return Row(row.ts, causes=causes, captures=[others, [row]] if number else [[row], others])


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
