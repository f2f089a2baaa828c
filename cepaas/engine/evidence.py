"""The raw events behind an output.

Evidence is a short sequence of raw events, with `None` where some were left out. Running queries only collect
references, at a bounded cost; `tidied` puts them in order when somebody wants to look.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import islice
from operator import itemgetter

from cepaas.engine.events import ORIGIN, TS, Event

EVIDENCE_MAX = 64
END = EVIDENCE_MAX // 2  # of a longer run we keep both ends: what began it, and what set the alarm off

Evidence = Sequence[Event | None]


def ends(events: Sequence[Event | None] | deque[Event]) -> list[Event | None]:
    if len(events) <= EVIDENCE_MAX:
        return list(events)
    return [*islice(events, END), None, *reversed(list(islice(reversed(events), END)))]


def shorten(events: list[Event | None]) -> None:
    events[END:-END] = [None]


def behind(derived: Evidence) -> Evidence:
    """The evidence of several events that queries made, as one."""
    parts: list[Evidence] = [(None,) if event is None else event[ORIGIN] for event in derived]
    if sum(map(len, parts)) > 8 * EVIDENCE_MAX:
        parts = [*_enough(parts), (None,), *reversed(_enough(reversed(parts)))]
    events, cut = tidied([event for part in parts for event in part])
    return [*events, None] if cut else events


def tidied(evidence: Evidence) -> tuple[list[Event], bool]:
    """Each event once, earliest first, and whether any are missing."""
    distinct = {id(event): event for event in evidence if event is not None}
    events = sorted(distinct.values(), key=itemgetter(TS))
    if len(events) > EVIDENCE_MAX:
        return events[:END] + events[-END:], True
    return events, None in evidence


def _enough(parts: Iterable[Evidence]) -> list[Evidence]:
    taken: list[Evidence] = []
    size = 0
    for part in parts:
        taken.append(part)
        size += len(part)
        if size >= 2 * EVIDENCE_MAX:
            break
    return taken
