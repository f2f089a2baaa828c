"""Which partitions pass events, or a table's rows, to which. The queries outside partitions count as one of them."""

from collections import defaultdict

from cepaas.engine.routing import SHARED, domain_of
from cepaas.language.plan import App, Table, is_inner


def awaited(app: App) -> dict[int, set[int]]:
    """For each partition, those whose earlier steps can change what its later ones do."""
    writers = defaultdict(set)
    for query in app.queries:
        if not query.write and not is_inner(query.output.name):
            writers[query.output.name].add(domain_of(query))
    feeders: dict[int, set[int]] = {SHARED: set()} | {domain_of(query): set() for query in app.queries}
    for query in app.queries:
        for stream in query.source.streams:
            feeders[domain_of(query)] |= writers[stream.name]
    feeders[SHARED].discard(SHARED)

    found = {partition: _upstream(partition, feeders) for partition in feeders}
    # Any expression may look into a table, so whoever writes one keeps in step with everybody.
    table_writers = {domain_of(query) for query in app.queries if query.write}
    if len(found) > 1:
        for partition, others in found.items():
            others.update(found if partition in table_writers else table_writers)
    found[SHARED].discard(SHARED)
    return found


def ranks(app: App) -> dict[int, int]:
    """The order in which partitions take one reading: that of their last queries, so that writers precede readers."""
    places = {domain_of(each): place for place, each in enumerate(app.queries) if not isinstance(each.source, Table)}
    return {SHARED: -1} | places


def _upstream(partition: int, feeders: dict[int, set[int]]) -> set[int]:
    found, frontier = set[int](), feeders[partition]
    while frontier:
        found |= frontier
        frontier = {further for each in frontier for further in feeders[each]} - found
    return found
