"""Writes the code that reads and changes tables. The row in hand is `t`, or a fresh name inside an expression."""

from collections.abc import Callable
from dataclasses import replace

from cepaas.engine import equalities
from cepaas.engine.aggregations import AggregationGenerator
from cepaas.engine.code import Code
from cepaas.engine.events import ORIGIN, TS, VALUES
from cepaas.engine.state import Instances
from cepaas.engine.tables import Rows
from cepaas.engine.values import Values
from cepaas.language.expressions import Expression, InTable, Stored
from cepaas.language.plan import Query, Table, TableWrite
from cepaas.language.schema import Type


class Tables:
    def __init__(self, code: Code, on_fault: Callable[[str], None]) -> None:
        self.rows: dict[str, Rows] = {}
        self.aggregations: dict[str, AggregationGenerator] = {}
        self._code = code
        self._on_fault = on_fault
        code.in_table = self._contains

    def add(self, table: Table) -> Rows:
        rows = self.rows[table.schema.name] = Rows(table, self._on_fault)
        return rows

    def add_aggregation(self, query: Query, instances: Instances, raw: bool) -> AggregationGenerator:
        generator = AggregationGenerator(self._code, query, instances, raw, self._on_fault)
        self.aggregations[query.output.name] = generator
        return generator

    def candidates(
        self, name: str, condition: Expression | None, column_of: Callable[[Expression], int | None], values: Values
    ) -> tuple[str, Expression | None]:
        """Code for a dictionary of the rows that can meet the condition, and what is left to test of each.

        `column_of` gives the column that a node reads from the table's row, if it does.
        """
        code, rows = self._code, self.rows[name]

        def reads_row(part: Expression) -> bool:
            return column_of(part) is not None

        stored, probe, rest = equalities.split(condition, reads_row, reads_row)
        if not stored:
            return code.bind(rows.all, "table"), rest
        pairs = sorted(zip((column_of(part) or 0 for part in stored), probe, strict=True), key=lambda pair: pair[0])
        index = code.bind(rows.index(tuple(column for column, _ in pairs)), "index")
        index = f"({code.bind(rows, 'table')}.in_order({index}) if {code.bind(rows.unsorted, 'unsorted')} else {index})"
        guards: list[str] = []
        found, nothing = f"{index}.get({values.key([part for _, part in pairs], guards)}", code.bind({}, "nothing")
        return f"({found}, {nothing}) if {' and '.join(guards) or True} else {nothing})", rest

    def _contains(self, test: InTable, values: Values) -> str:
        rows, rest = self.candidates(test.table, test.arguments[0], _stored_column, values)
        if rest is None:
            return f"(len({rows}) > 0)"
        found, row = self._code.variable(), self._code.variable()
        holds = replace(values, stored=row).test(rest)
        return f"(len({found} := {rows}) > 0 and any({holds} for {row} in {found}.values()))"

    def write_function(self, write: TableWrite) -> str:
        """A function that applies one selected event to the table."""
        code, name = self._code, write.table.schema.name
        table, values = code.bind(self.rows[name], "table"), Values(code, stored="t")
        with code.function("write", "e", "now") as function:
            if write.action == "insert":
                code.line(f"{table}.insert(e)")
                return function
            if write.action == "mirror":
                kinds = [kind for _, kind in write.table.schema.attributes]
                if hashable := tuple(column for column, kind in enumerate(kinds) if kind is not Type.OBJECT):
                    self.rows[name].index(hashable)
                code.line(f"{table}.mirror(e, {hashable})")
                return function
            rows, rest = self.candidates(name, write.condition, _stored_column, values)
            code.line("found = []")
            with code.block(f"for serial, t in {rows}.items()"), code.when(values.test(rest)):
                code.line("found.append(serial)" if write.action == "delete" else "found.append((serial, t))")
            if write.action == "delete":
                code.line(f"{table}.delete(found)")
                return function
            assigned = {column: values.value(value) for column, value in write.assignments}
            columns = (assigned.get(column, f"t[{VALUES + column}]") for column in range(len(write.table.schema.names)))
            with code.block("for serial, t in found"):
                row = f"({code.constant(name)}, e[{TS}], e[{ORIGIN}], {', '.join(columns)})"
                code.line(f"{table}.replace(serial, {row}, {_keeps_a_value(write)})")
            if write.action == "upsert":
                with code.when("not found"):
                    code.line(f"{table}.insert(e)")
        return function


def _keeps_a_value(write: TableWrite) -> bool:
    """Whether an updated row owes more than its key to what it was before."""
    settled = {column for column, _ in write.assignments}.union(write.table.primary_key)
    reads_row = any(isinstance(part, Stored) for _, value in write.assignments for part in value.walk())
    return reads_row or len(settled) < len(write.table.schema.names)


def _stored_column(part: Expression) -> int | None:
    return part.column if isinstance(part, Stored) else None
