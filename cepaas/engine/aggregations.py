"""Named aggregations.

An event goes straight into its bucket of each length. So a late one costs no more than any other, a bucket is complete
whenever a join reads it, and no aggregate has to be merged. The buckets are the groups of an ordinary selection, keyed
by (period, start, *group).
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any

from cepaas.engine import equalities, evidence
from cepaas.engine.aggregates import Removal
from cepaas.engine.buckets import Group, Slot, Timeline
from cepaas.engine.code import Code
from cepaas.engine.events import NEVER_MS, ORIGIN, TS, Event
from cepaas.engine.groups import Groups
from cepaas.engine.snapshots import EventReader, EventWriter
from cepaas.engine.state import Arrival, Instances, State
from cepaas.engine.values import Values
from cepaas.language import periods
from cepaas.language.expressions import Expression
from cepaas.language.periods import Period
from cepaas.language.plan import Aggregation, Buckets, Query


class AggregationGenerator:
    def __init__(self, code: Code, query: Query, instances: Instances, raw: bool, on_fault: Callable[[str], None]):
        assert isinstance(query.source, Aggregation)
        self._code = code
        self._source, self._selection = query.source, query.selection
        self._instances = instances
        groups = Groups(code, instances, "g", query.selection.aggregates, Removal.NEVER)
        instances.add_part("groups", groups)

        with code.function("add", "s", "bucket", "e") as add:
            groups.add("bucket", "e", _values(code))
        with code.function("rows", "s", "bucket") as rows:
            groups.find("bucket", sure=True)
            code.line(f"return {groups.rows}")
        with code.function("forget", "s", "bucket") as forget:
            code.line(f"del {groups.all}[bucket]")
        with code.function("read", "s", "bucket", "e") as read:
            groups.find("bucket", sure=True)
            results = groups.results()
            aggregated = [results[aggregate] for aggregate in query.selection.aggregates]
            values = replace(_values(code), aggregated=aggregated, selected={0: "bucket[1]"})
            behind = f"{code.helper(evidence.ends)}({groups.rows})"
            behind = behind if raw else f"{code.helper(evidence.behind)}({behind})"
            columns = ", ".join(map(values.value, query.selection.values))
            code.line(f"return ({code.constant(query.output.name)}, e[{TS}], {behind}, {columns})")

        functions = {"add": add, "rows": rows, "forget": forget, "read": read}
        self._store = Store(query, instances, raw, lambda name: code.namespace[functions[name]], on_fault)
        self._bound = code.bind(self._store, "aggregation")
        instances.add_part("aggregation", self._store)
        with code.function("purge", "s", "now", "key") as purge:
            code.line(f"{self._bound}.purge(s, now)")
        self._store.timer = instances.timer(purge)

    def receive(self, arrival: Arrival) -> None:
        with arrival.accepting(self._instances, self._source.scan.condition), arrival.each():
            values = _values(self._code)
            time = values.value(self._source.time) if self._source.time else values.ts
            group = _tuple(values, self._selection.group_by)
            self._code.line(f"{self._bound}.add(s, e, {time}, {group}, {arrival.now})")

    def candidates(
        self,
        wanted: Buckets,
        condition: Expression | None,
        column_of: Callable[[Expression], int | None],
        values: Values,
    ) -> tuple[str, Expression | None]:
        """Code for the rows that can meet a join's condition, or for None after a fault, and what is left to test."""
        selected, group_by = self._selection.values, self._selection.group_by

        def part_of(value: Expression) -> int:
            column = column_of(value)
            return group_by.index(selected[column]) if column and selected[column] in group_by else -1

        lookup = equalities.split(condition, lambda key: part_of(key) >= 0, lambda part: column_of(part) is not None)
        self._store.index(parts := tuple(map(part_of, lookup.stored)))
        arguments = _tuple(values, lookup.probe), values.value(wanted.per), _tuple(values, wanted.within)
        return f"{self._bound}.rows({parts}, {', '.join(arguments)})", lookup.rest


def _values(code: Code) -> Values:
    """A bucket must read the same whenever it is read, so its clock is its event's time."""
    return Values(code, now=f"e[{TS}]")


def _tuple(values: Values, parts: tuple[Expression, ...]) -> str:
    return f"({''.join(f'{values.value(part)}, ' for part in parts)})"


class Store:
    """One named aggregation as it runs. It belongs to no partition, so it keeps its timelines itself."""

    def __init__(
        self,
        query: Query,
        instances: Instances,
        raw: bool,
        generated: Callable[[str], Callable[..., Any]],
        on_fault: Callable[[str], None],
    ) -> None:
        assert isinstance(query.source, Aggregation)
        self.timer = 0
        self._name = query.output.name
        self._interval_ms = query.source.purge_interval_ms
        self._timelines = {period: Timeline(kept_ms) for period, kept_ms in query.source.retention_ms}
        self._instances = instances
        self._raw = raw
        self._generated = generated
        self._on_fault = on_fault
        self._due_ms = NEVER_MS

    def index(self, parts: tuple[int, ...]) -> None:
        for timeline in self._timelines.values():
            timeline.index(parts)

    def add(self, state: State, event: Event, time: int | str | None, group: Group, now_ms: int) -> None:
        try:
            time_ms = periods.dated_ms(time)
        except ValueError as error:
            self._on_fault(f'aggregation "{self._name}" left the event out: {error}')
            return
        add, timed = self._generated("add"), (time_ms, event)
        for period, timeline in self._timelines.items():
            start_ms = period.start_ms(time_ms)
            latest = (timeline.slots.get(start_ms) or self._open(state, period, start_ms, now_ms)).latest
            if (before := latest.get(group)) is None:
                timeline.enter(start_ms, group)
            if before is None or before[0] <= time_ms:
                latest[group] = timed
            add(state, (period.value, start_ms, *group), event)
            if start_ms not in timeline.recent:
                self._thin(state, period, start_ms, group)

    def rows(self, parts: tuple[int, ...], key: Group, per: str | None, within: tuple[Any, ...]) -> list[Event] | None:
        try:
            period, (start_ms, end_ms) = periods.named(per), periods.span_ms(*within)
            if period not in self._timelines:
                raise ValueError(f"it keeps no {period}")
        except ValueError as error:
            self._on_fault(f'aggregation "{self._name}" could not be joined: {error}')
            return None
        timeline, state, read = self._timelines[period], self._instances.find(None), self._generated("read")
        return [
            read(state, (period.value, at_ms, *group), timeline.slots[at_ms].latest[group][1])
            for at_ms, group in ([] if None in key else timeline.find(parts, key, start_ms, end_ms))
        ]

    def purge(self, state: State, now_ms: int) -> None:
        """A timer, and not a sweep, since readers on other clocks can tell whether a bucket is still there."""
        if now_ms == self._due_ms:
            for period, timeline in self._timelines.items():
                for start_ms, group in timeline.purge(now_ms):
                    self._generated("forget")(state, (period.value, start_ms, *group))
            self._due_ms = NEVER_MS
            self._arm(now_ms)

    def cancel(self, state: State, unwanted: Callable[[list[Event]], bool]) -> None:
        """Drop each bucket whose evidence is all unwanted."""
        for period, timeline in self._timelines.items():
            for start_ms, slot in timeline.slots.items():
                for group in list(slot.latest):
                    if unwanted(self._generated("rows")(state, bucket := (period.value, start_ms, *group))):
                        self._generated("forget")(state, bucket)
                        timeline.remove(start_ms, group)

    def _open(self, state: State, period: Period, start_ms: int, now_ms: int) -> Slot:
        timeline = self._timelines[period]
        if len(timeline.recent) == timeline.recent.maxlen:
            for group in timeline.slots[timeline.recent[0]].latest:
                self._thin(state, period, timeline.recent[0], group)
        slot = timeline.open(start_ms, max(now_ms, period.end_ms(start_ms)))  # a backlog is kept as long as the rest
        self._arm(now_ms)
        return slot

    def _thin(self, state: State, period: Period, start_ms: int, group: Group) -> None:
        """Old buckets are many, so they cite only their first event and their last.

        If those are one device's, an event of another stays too. Or erasing that device would take the bucket.
        """
        rows = self._generated("rows")(state, (period.value, start_ms, *group))
        if len(rows) > 2:
            cited = self._devices(rows[0]) | self._devices(rows[-1])
            others = (row for row in rows[1:-1] if len(cited) < 2 and not self._devices(row) <= cited)
            rows[1:-1] = [*islice(others, 1), None]

    def _devices(self, row: Event | None) -> set[str | None]:
        causes = () if row is None else (row,) if self._raw else row[ORIGIN]
        return {cause[ORIGIN][0] for cause in causes if cause}

    def _arm(self, now_ms: int) -> None:
        due_ms = max(now_ms + self._interval_ms, min(timeline.expires_ms for timeline in self._timelines.values()))
        if due_ms < self._due_ms:
            self._due_ms = due_ms
            self._instances.timers.schedule(due_ms, self._instances.number, self.timer, None)

    # Part

    def sweep(self, state: State, now_ms: int) -> int:
        return sum(len(timeline.slots) for timeline in self._timelines.values())  # the groups count their rows

    def dump(self, state: State, events: EventWriter) -> Any:
        def saved(slot: Slot) -> Any:
            return [[group, time_ms, events.one(event)] for group, (time_ms, event) in slot.latest.items()]

        timelines = [
            [period.value, list(each.recent), [[at, slot.since_ms, saved(slot)] for at, slot in each.slots.items()]]
            for period, each in self._timelines.items()
        ]
        return {"due_ms": self._due_ms, "timelines": timelines}

    def load(self, state: State, saved: Any, events: EventReader) -> None:
        self._due_ms = saved["due_ms"]
        for period, recent, slots in saved["timelines"]:
            timeline = self._timelines.get(period) or Timeline(None)
            for start_ms, since_ms, buckets in slots:
                latest = timeline.open(start_ms, since_ms).latest
                for group, time_ms, event in buckets:
                    latest[tuple(group)] = time_ms, events.one(event)
                    timeline.enter(start_ms, tuple(group))
                    if period not in self._timelines:  # this version of the app no longer keeps it
                        self._generated("forget")(state, (period, start_ms, *group))
            timeline.recent.clear()
            timeline.recent.extend(recent)
