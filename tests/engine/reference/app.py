from collections import defaultdict
from dataclasses import replace
from itertools import groupby

from cepaas.language.expressions import Ranges
from cepaas.language.plan import Faults, Join, Rows, Scan, Table, Trigger, is_inner
from tests.engine.reference.joins import WITHDRAWN, Joiner, write
from tests.engine.reference.patterns import Matcher
from tests.engine.reference.rates import Limited
from tests.engine.reference.sequences import Sequencer
from tests.engine.reference.triggers import Ticker
from tests.engine.reference.values import TABLES, Row, aggregate, evaluate
from tests.engine.reference.windows import RESET, Window


def interpret(app, records):
    """The output records, each with the set of its causes, as (stream, id)."""
    return Interpreter(app, records[0]["ts"]).run(records)


class Interpreter:
    def __init__(self, app, now):
        self.app = app
        self.now = now
        self.outputs = []
        self.keys = defaultdict(dict)
        self.instances = {}
        self.tables = defaultdict(list)
        self.faults = 0  # that no fault stream has taken
        TABLES.set(self.tables)
        self.start(None, None)

    def run(self, records):
        for record in records:
            self.advance(record["ts"])
            if (stream := record.get("stream")) in self.app.inputs:
                values = tuple(record["data"].get(name) for name in self.app.inputs[stream].names)
                self.deliver([Row(record["ts"], values, [(stream, record["data"]["id"])], stream=stream)], None)
        return self.outputs

    def start(self, partition, key):
        for number, query in enumerate(self.app.queries):
            if isinstance(query.source, Table | Faults):
                continue
            if query.partition is partition and (number, key) not in self.instances:
                instance = Instance(query, self.now, self.tables)
                self.instances[number, key] = Limited(instance, self.now) if query.rate else instance

    def advance(self, now):
        while due := [(it.due, *name) for name, it in self.instances.items() if it.due is not None and it.due <= now]:
            self.now, number, key = min(due)
            instance, self.firing = self.instances[number, key], number
            for chunk in instance.fire(self.now):
                self.insert(instance.query, chunk, key)
        self.now, self.firing = now, len(self.app.queries)

    def deliver(self, rows, inner_key):
        stream, faults_before = rows[0].stream, self.faults
        readers = [(n, q) for n, q in enumerate(self.app.queries) if stream in [s.name for s in q.source.streams]]
        fault_query = readers.pop()[1] if readers and isinstance(readers[-1][1].source, Faults) else None
        for _, group in groupby(readers, lambda reader: reader[1].partition and reader[1].partition.number):
            queries = list(group)
            for key, run in self.route(queries[0][1].partition, rows, inner_key):
                self.start(queries[0][1].partition, key)
                for number, query in queries:
                    instance = self.instances[number, key]
                    for window in instance.windows:
                        window.ahead = self.firing < number
                    for chunk in instance.receive(run, self.now):
                        self.insert(query, chunk, key)
        if fault_query:
            count, self.faults = self.faults - faults_before, faults_before
            fault = replace(rows[-1], values=(*rows[-1].values, "the reason"), stream=fault_query.output.name)
            for _ in range(count):
                self.deliver([fault], None)

    def route(self, partition, rows, inner_key):
        if partition is None:
            return [(None, rows)]
        if is_inner(rows[0].stream):
            return [(inner_key, rows)]
        key = dict(partition.keys).get(rows[0].stream)
        if key is None:
            return [(known, rows) for known in self.keys[partition.number]]
        runs = [(value, list(run)) for value, run in groupby(rows, lambda row: evaluate(key, row, self.now))]
        if isinstance(key, Ranges):
            runs = [(label, run) for labels, run in runs for label in labels]
        self.keys[partition.number].update((value, None) for value, _ in runs if value is not None)
        return [(value, run) for value, run in runs if value is not None]

    def insert(self, query, rows, key):
        if query.write:
            stored = self.tables[query.write.table.schema.name]
            for row in rows:
                before = len(stored)
                write(query.write, stored, row, self.now)
                self.faults += query.write.action == "insert" and len(stored) == before
            return
        if query.output.name in self.app.outputs:
            for row in rows:
                data = dict(zip(query.output.names, row.values, strict=True))
                self.outputs.append({"stream": row.stream, "ts": row.ts, "data": data, "causes": set(row.causes)})
        if rows:
            self.deliver(rows, key)


class Instance:
    def __init__(self, query, now, tables):
        self.query = query
        self.window = self.joiner = self.matcher = None
        match source := query.source:
            case Scan():
                self.window = Window(
                    source.window, aggregated=bool(query.selection.aggregates) and source.passes is Rows.ALL
                )
            case Join():
                self.joiner = Joiner(source, tables)
            case Trigger():
                self.matcher = Ticker(source, now)
            case _:
                self.matcher = (Sequencer if source.contiguous else Matcher)(source, now)
        self.windows = [self.window] if self.window else list(self.joiner.windows.values()) if self.joiner else []
        self.groups = defaultdict(list)
        self.ever = defaultdict(list)

    @property
    def due(self):
        return (self.window or self.joiner or self.matcher).due

    def fire(self, now):
        if self.joiner:
            return (self.select(chunk, now) for chunk in self.joiner.fire(now))
        chunks = (
            [self.window.fire(now)] if self.window else ([(Rows.CURRENT, match)] for match in self.matcher.fire(now))
        )
        return (self.select(chunk, now) for chunk in chunks)

    def receive(self, rows, now):
        if self.window:
            chunks = self.window.receive([row for row in rows if evaluate(self.query.source.condition, row, now)], now)
        elif self.joiner:
            chunks = self.joiner.receive(rows, now)
        else:
            chunks = ([(Rows.CURRENT, match)] for row in rows for match in self.matcher.receive(row, now))
        return (self.select(chunk, now) for chunk in chunks)

    def select(self, chunk, now):
        selection, selected = self.query.selection, {}
        if self.window and self.query.source.passes is not Rows.ALL:
            chunk = [(kind, row) for kind, row in chunk if kind is self.query.source.passes]
        for position, (kind, row) in enumerate(chunk):
            if kind is RESET:
                self.groups.clear()
            elif not self.window or evaluate(self.query.source.window_condition, row, now):
                key = tuple(evaluate(part, row, now) for part in selection.group_by)
                if kind is Rows.CURRENT:
                    self.groups[key].append(row)
                    self.ever[key].append(row)
                elif row in self.groups[key] and (kind is WITHDRAWN or not self.joiner):
                    self.groups[key].remove(row)
                if kind is not WITHDRAWN and kind in self.query.inserts:
                    ts = self.window.stamp(kind, row, now) if self.window else row.ts
                    output = self.output(replace(row, ts=ts), key, now)
                    selected[key if selection.aggregates or key else position] = output
                    if output:  # for the order, and an output rate
                        output.kind, output.group = kind, key
                        output.gone = not self.groups[key] if selection.aggregates else kind is Rows.EXPIRED
        runs = groupby(filter(None, selected.values()), lambda row: row.kind)
        rows = [row for _, run in runs for row in ordered(list(run), selection.order_by)]
        return rows[selection.offset :][: selection.limit]

    def output(self, row, key, now):
        selection = self.query.selection
        aggregated, behind = [], []
        for each in selection.aggregates:
            rows = (self.ever if each.function.endswith("Forever") else self.groups)[key]
            aggregated.append(aggregate(each.function, [evaluate(each.argument, old, now) for old in rows]))
            behind += rows
        values = tuple(evaluate(value, row, now, aggregated) for value in selection.values)
        if not evaluate(selection.having, row, now, aggregated, values):
            return None
        return Row(
            row.ts, values, [cause for old in behind or [row] for cause in old.causes], stream=self.query.output.name
        )


def ordered(rows, order):
    for column, descending in reversed(order):
        known = [row for row in rows if row.values[column] is not None]
        known.sort(key=lambda row: row.values[column], reverse=descending)
        rows = known + [row for row in rows if row.values[column] is None]
    return rows
