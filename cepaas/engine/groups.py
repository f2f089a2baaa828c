"""The groups of a selection: for each `group by` key, its aggregates and the rows that are their evidence."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from cepaas.engine import evidence
from cepaas.engine.aggregates import Removal, aggregator_for, dump_cell, load_cell
from cepaas.engine.code import Code
from cepaas.engine.snapshots import EventReader, EventWriter, as_key
from cepaas.engine.state import Instances, State
from cepaas.engine.values import Values
from cepaas.language.plan import Aggregate
from cepaas.language.schema import Type


class Groups:
    """A dictionary from key to group. A group is a list: its rows, then the cells of its aggregates.

    A sliding group holds all of its rows and goes with the last of them. Any other holds just both ends.
    """

    def __init__(self, code: Code, instances: Instances, name: str, aggregates: Sequence[Aggregate], removal: Removal):
        sliding = removal is not Removal.NEVER
        self._removal = removal
        self.name = name
        self._code = code
        self._sliding = sliding
        self._cell = instances.cell("{}")
        self._initial = [f"{code.helper(deque)}()" if sliding else "[]"]
        self._aggregators = {
            each: aggregator_for(each, removal)(code, each, self._claim, removal) for each in aggregates
        }
        with code.function("new_group") as self._create:
            code.line(f"return [{', '.join(self._initial)}]")

    def _claim(self, initial: str) -> str:
        self._initial.append(initial)
        return f"{self.name}[{len(self._initial) - 1}]"

    @property
    def all(self) -> str:
        return f"s[{self._cell}]"

    @property
    def rows(self) -> str:
        return f"{self.name}[0]"

    def results(self) -> dict[Aggregate, str]:
        return {aggregate: aggregator.result() for aggregate, aggregator in self._aggregators.items()}

    def find(self, key: str, sure: bool = False) -> None:
        found = f"{self.all}[{key}]" if sure else f"{self.all}.get({key}) or {self._create}()"
        self._code.line(f"{self.name} = {found}")

    def add(self, key: str, row: str, values: Values) -> None:
        code = self._code
        code.line(f"{self.name} = {self.all}.get({key})")
        with code.when(f"{self.name} is None"):
            code.line(f"{self.name} = {self.all}[{key}] = {self._create}()")
        code.line(f"{self.rows}.append({row})")
        if not self._sliding:
            with code.when(f"len({self.rows}) > {evidence.EVIDENCE_MAX + evidence.END}"):
                code.line(f"{code.helper(evidence.shorten)}({self.rows})")
        self._update(values, adding=True)

    def remove(self, key: str, row: str, values: Values) -> None:
        code, in_order = self._code, self._removal is Removal.IN_ORDER
        self.find(key, sure=in_order)
        with code.when(None if in_order else f"(row := {row}) in {self.rows}"):  # a join can expire what it never added
            code.line(f"{self.rows}.popleft()" if in_order else f"{self.rows}.remove(row)")
            self._update(values, adding=False)
            with code.when(f"not {self.rows}"):
                code.line(f"del {self.all}[{key}]")

    def _update(self, values: Values, adding: bool) -> None:
        code = self._code
        for argument in dict.fromkeys(aggregate.argument for aggregate in self._aggregators):
            users = [user for aggregate, user in self._aggregators.items() if aggregate.argument == argument]
            value = code.assign(values.value(argument)) if argument else ""
            usable = [f"{value} is not None"] if argument else []
            if argument and argument.type in (Type.FLOAT, Type.DOUBLE):
                usable.append(f"{value} - {value} == 0.0")  # finite: an infinity could never be subtracted again
            for counts_nulls in dict.fromkeys(user.counts_nulls for user in users):
                with code.when(*([] if counts_nulls else usable)):
                    for user in users:
                        if user.counts_nulls == counts_nulls:
                            (user.add if adding else user.remove)(value)

    # Part

    def sweep(self, state: State, now_ms: int) -> int:
        groups = state[self._cell].values()
        return sum(len(cell) for group in groups for cell in group if isinstance(cell, list | deque | dict))

    def dump(self, state: State, events: EventWriter) -> Any:
        groups = state[self._cell].items()
        return [[key, events.many(rows), list(map(dump_cell, cells))] for key, (rows, *cells) in groups]

    def load(self, state: State, saved: Any, events: EventReader) -> None:
        for key, rows, cells in saved:
            group = state[self._cell][as_key(key)] = self._code.namespace[self._create]()
            group[0].extend(events.many(rows))
            group[1:] = map(load_cell, cells, group[1:])
