"""Chooses how the matches that wait at each capture are kept."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from cepaas.engine import evidence
from cepaas.engine.code import Code
from cepaas.engine.equalities import varies
from cepaas.engine.events import Event
from cepaas.engine.state import Instances
from cepaas.language import limits
from cepaas.language.expressions import Captured, Collected, Comparison, Expression, Field, conjunction, conjuncts
from cepaas.language.plan import Capture, Pattern, Selection

Match = list[Any]
DEADLINE, STEP, SLOTS = range(3)


@dataclass(frozen=True, slots=True)
class Run:
    """The events that a count has accepted, shared by all of its matches.

    While a match collects, its slot is the position in the run at which it joined. When it stops, it is *closed*: the
    slot becomes a list of its own, of which only `kept` events at each end can matter.
    """

    events: int  # cell
    counting: int  # cell: the matches below the minimum, in the order that they will reach it
    busy_at: int  # cell: until the run is this long, an event need only be appended
    kept: int


@dataclass(frozen=True, slots=True)
class Pool:
    capture: Capture
    step: int
    slot: int  # in a match
    waiting: int  # cell: a list of matches or, if hashed, a dictionary of lists
    own_condition: Expression | None  # on the event alone
    event_key: tuple[Expression, ...]
    match_key: tuple[Expression, ...]
    pair_condition: Expression | None  # whatever is left, tested for each match
    run: Run | None
    waits: int | None  # cell: the matches that wait out this capture's silence, soonest first
    opens: bool  # a leading `every` on this capture alone: it has no waiting matches, and makes one when it completes


def plan_pools(code: Code, pattern: Pattern, selection: Selection, instances: Instances) -> list[Pool]:
    steps = {capture.number: number for number, step in enumerate(pattern.steps) for capture in step.captures}
    captures = list(pattern.captures)
    kept = max([evidence.END, *(abs(read.index) + 1 for read in _reads(pattern, selection))])
    if any(isinstance(value, Collected) for value in selection.values):
        kept = max(kept, limits.PATTERN_INDEX_MAX)

    def settled(value: Expression, step: int) -> bool:
        """Whether the value is known, and will stay as it is, once a match reaches that step."""
        for part in value.walk():
            if isinstance(part, Field) or varies(part):
                return False
            if isinstance(part, Captured):
                source = captures[part.capture]
                fixed = source.minimum == source.maximum or 0 <= part.index < source.minimum
                if steps[part.capture] >= step or not fixed:
                    return False
        return True

    pools = []
    for capture in captures:
        step = steps[capture.number]
        own, event_key, match_key, pair = [], [], [], []
        for part in () if pattern.contiguous else conjuncts(capture.condition):  # a sequence has no crowd to index
            if not _correlated(part):
                own.append(part)
                continue
            sides = sorted(part.operands, key=_correlated)
            if (
                isinstance(part, Comparison)
                and part.operator == "=="
                and not _correlated(sides[0])
                and settled(sides[1], step)
            ):
                event_key.append(sides[0])
                match_key.append(sides[1])
            else:
                pair.append(part)
        independent = not (event_key or pair or pattern.contiguous)
        opens = independent and step == 0 and _repeats_alone(pattern)
        run = None
        if capture.count and independent:
            counting, busy_at = ("()", capture.minimum) if opens else (f"{code.helper(deque)}()", 0)
            run = Run(instances.cell("[]"), instances.cell(counting), instances.cell(str(busy_at)), kept)
        waits = instances.cell(f"{code.helper(deque)}()") if capture.silence_ms else None
        waiting = instances.cell("{}" if event_key else "[]")
        pools.append(
            Pool(
                capture,
                step,
                SLOTS + capture.number,
                waiting,
                conjunction(own),
                tuple(event_key),
                tuple(match_key),
                conjunction(pair),
                run,
                waits,
                opens,
            )
        )
    return pools


def _repeats_alone(pattern: Pattern) -> bool:
    first, *others = pattern.steps
    plain = not (first.operator or first.optional or first.captures[0].absent)
    return plain and first.repeats_from == 0 and all(step.repeats_from != 0 for step in others)


def _correlated(expression: Expression) -> bool:
    return any(isinstance(part, Captured) for part in expression.walk())


def _reads(pattern: Pattern, selection: Selection) -> list[Captured]:
    expressions = [
        *(capture.condition for capture in pattern.captures),
        *(aggregate.argument for aggregate in selection.aggregates),
        *selection.values,
        *selection.group_by,
        selection.having,
    ]
    return [part for each in expressions if each for part in each.walk() if isinstance(part, Captured)]


# Called by generated code.


def closed(run: list[Event], start: int, maximum: int | None, kept: int) -> list[Any]:
    end = len(run) if maximum is None else min(len(run), start + maximum)
    if end - start <= 2 * kept:
        return run[start:end]
    return [*run[start : start + kept], None, *run[end - kept : end]]


def event_at(events: list[Event] | None, index: int) -> Event | None:
    return events[index] if events and -len(events) <= index < len(events) else None


def event_in_run(run: list[Event], slot: Any, maximum: int | None, index: int) -> Event | None:
    """An event of a slot that may still be collecting."""
    if type(slot) is not int:
        return event_at(slot, index)
    end = len(run) if maximum is None else min(len(run), slot + maximum)
    position = (slot if index >= 0 else end) + index
    return run[position] if slot <= position < end else None
