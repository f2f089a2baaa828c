"""Warnings about apps that run, but probably not as their authors meant."""

import re
from collections.abc import Iterator, Sequence

from cepaas.language.errors import Advice, Position
from cepaas.language.expressions import Captured, Expression, Field
from cepaas.language.periods import Period
from cepaas.language.plan import Aggregation, App, Join, Pattern, Query, Rows, Scan
from cepaas.language.schema import Schema

# Attributes that usually say whom or what a reading is about.
_SUBJECT = re.compile(r"(patient|resident|person|user|device|meter|sensor|gateway|machine|room|bed)_?(id|name)?", re.I)


def review(app: App) -> Iterator[Advice]:
    if not app.queries:
        yield Position(1, 1).advice("no-query", "the app has no query, so it detects nothing")
    written = {(query.partition.number, query.output.name) for query in app.queries if query.partition}
    trimmed = {query.write.table for query in app.queries if query.write and query.write.action == "delete"}
    for query in app.queries:
        found = [*_of_pattern(query), *_mixed_subjects(query), *_never_expires(query), *_grows(query)]
        if (
            query.write
            and query.write.action == "insert"
            and not query.write.table.primary_key
            and query.write.table not in trimmed
        ):
            message = f'table "{query.write.table.schema.name}" grows with every event'
            found.append(("unbounded", f'{message}; give it a @primaryKey and use "update or insert", or delete rows'))
        for name in (stream.name for stream in query.source.streams):
            if (
                query.partition
                and query.partition.reaches_every_key(name)
                and (query.partition.number, name) in written
            ):
                message = (
                    f'each event of "{name}" reaches every key; to keep it with its own, name the stream "#{name}"'
                )
                found.append(("every-key", message))
        yield from (query.at.advice(code, message) for code, message in found)


def _of_pattern(query: Query) -> Iterator[tuple[str, str]]:
    if not isinstance(pattern := query.source, Pattern):
        return
    repeats = sum(step.repeats_from is not None for step in pattern.steps)
    waits = any(not capture.silence_ms for step in pattern.steps[1:] for capture in step.captures)
    if not repeats:
        yield "no-every", 'this pattern has one attempt and then never fires again; start it with "every"'
    elif pattern.within_ms is None and waits and not pattern.contiguous:
        yield "no-within", 'partial matches of this pattern wait for ever; add a bound, as in "within 1 min"'
    if repeats > 2:
        yield "unbounded", 'each "every" multiplies the partial matches of the one before; keep one or two'


def _never_expires(query: Query) -> Iterator[tuple[str, str]]:
    source = query.source
    if query.inserts is Rows.EXPIRED and not (isinstance(source, Join) or (isinstance(source, Scan) and source.window)):
        yield "never-expires", "only a window has expired events, so this query inserts nothing"


def _grows(query: Query) -> Iterator[tuple[str, str]]:
    source = query.source
    if isinstance(source, Aggregation):
        shortest = next((period for period, kept_ms in source.retention_ms if kept_ms is None), Period.YEARS)
        if shortest < Period.DAYS:
            yield "unbounded", f"this aggregation keeps all of its {shortest} for ever; give them a @retentionPeriod"
    elif query.selection.keeps_values and not (
        isinstance(source, Join) or (isinstance(source, Scan) and source.window)
    ):
        yield "unbounded", "this aggregate keeps every value for ever; give the query a window"


def _mixed_subjects(query: Query) -> Iterator[tuple[str, str]]:
    """Several events make one output, they name their subject, and nothing keeps the subjects apart."""
    source, selection = query.source, query.selection
    conditions: list[Expression | None]
    if isinstance(source, Pattern):
        streams = [capture.stream for capture in source.captures]
        conditions = [capture.condition for capture in source.captures]
        combines = len(streams) > 1 or any(capture.count or capture.absent for capture in source.captures)
        remedy = "partition with ({0} of {1}) begin … end"
    elif isinstance(source, Join):
        streams, conditions = [side.schema for side in source.sides], [source.condition]
        combines = all(isinstance(side.source, Scan) for side in source.sides)
        remedy = "a condition on {0}"
    elif isinstance(source, Scan):
        streams, conditions = [source.stream], [source.condition, source.window_condition, *selection.group_by]
        combines = bool(selection.aggregates)
        remedy = "group by {0}"
    else:
        return
    subjects = [name for name in streams[0].names if _SUBJECT.fullmatch(name) and all(name in s.names for s in streams)]
    if query.partition or not combines or not subjects:
        return
    # An aggregate over everybody is often meant, but not one that is then labelled with the last subject.
    if isinstance(source, Scan) and not _read([v for v in selection.values if isinstance(v, Field)], streams) & {
        *subjects
    }:
        return
    if not _read(conditions, streams) & {*subjects}:
        message = f'one output can mix events that differ in "{subjects[0]}"'
        yield "mixed-subjects", f"{message}; keep them apart with {remedy.format(subjects[0], streams[0].name)}"


def _read(values: Sequence[Expression | None], streams: list[Schema]) -> set[str]:
    """The attributes that the values may read."""
    parts = [part for value in values if value for part in value.walk()]
    captured = {streams[p.capture].names[p.column] for p in parts if isinstance(p, Captured) and p.column is not None}
    columns = {part.column for part in parts if isinstance(part, Field)}
    return captured | {name for stream in streams for column, name in enumerate(stream.names) if column in columns}
