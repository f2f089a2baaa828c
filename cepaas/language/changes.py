"""What a new version of an app does to the state of the one before."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from cepaas.language.errors import Position
from cepaas.language.plan import App, Query, Table, is_hidden


class Changes(NamedTuple):
    """Queries by name. One that is reset has a namesake in the old version, which differs from it."""

    kept: list[str]
    reset: list[str]
    added: list[str]
    removed: list[str]


def unchanged(old: App, new: App) -> dict[int, int]:
    """For each new query that carries on from an old one, that one's number. Text, name and place do not matter."""
    numbers = defaultdict(list)
    for number, query in reversed(list(enumerate(old.queries))):
        numbers[_identity(old, query)].append(number)
    candidates = ((number, numbers[_identity(new, query)]) for number, query in enumerate(new.queries))
    return {number: olds.pop() for number, olds in candidates if olds}


def compare(old: App, new: App) -> Changes:
    pairs = unchanged(old, new)
    carried = set(pairs.values())
    gone = dict.fromkeys(query.name for number, query in enumerate(old.queries) if number not in carried)
    fresh = dict.fromkeys(query.name for number, query in enumerate(new.queries) if number not in pairs)
    return Changes(
        kept=[new.queries[number].name for number in pairs],
        reset=[name for name in fresh if name in gone],
        added=[name for name in fresh if name not in gone],
        removed=[name for name in gone if name not in fresh],
    )


def _identity(app: App, query: Query) -> str:
    """A raw event and a derived one are held differently. Only the keys of the query's own streams concern it."""
    streams = {stream.name: stream.name in app.inputs for stream in query.source.streams}
    partition = query.partition
    if partition and not any(name.startswith("#") or partition.reaches_every_key(name) for name in streams):
        partition = replace(partition, keys=tuple(key for key in partition.keys if key[0] in streams))
    keys = partition and sorted(map(repr, partition.keys))
    bare = replace(query, partition=None, name="", at=Position(0, 0))
    on_own_time = app.event_time is not None and (not isinstance(query.source, Table) or is_hidden(query.output.name))
    return re.sub(r"(#\w+)/\d+", r"\1", repr((bare, keys, streams, on_own_time)))  # `#Inner`, less its partition
