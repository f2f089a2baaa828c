"""How queries feed one another."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

from cepaas.language import limits
from cepaas.language.plan import App, Query


def writers(app: App) -> dict[str, list[Query]]:
    """Each stream with the queries that insert into it, upstream first. Raises `CycleError`."""
    found: dict[str, list[Query]] = defaultdict(list)
    order: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(app.streams, ()))
    for query in app.queries:
        found[query.output.name].append(query)
        order.add(query.output.name, *(stream.name for stream in query.source.streams))
    return {name: found[name] for name in order.static_order()}


def check(app: App) -> None:
    """Refuse an app in which one reading could cause endless or explosive work."""
    try:
        streams = writers(app)
    except CycleError as error:
        cycle = error.args[1]
        query = next(query for query in reversed(app.queries) if query.output.name in cycle)
        path = " -> ".join(cycle)
        raise query.at.error("invalid", f"queries feed each other in a circle ({path}); use a new stream") from None

    length = dict.fromkeys(streams, 0)
    paths = {name: 0 if queries else 1 for name, queries in streams.items()}
    for name, queries in streams.items():
        for query in queries:
            for stream in query.source.streams:
                length[name] = max(length[name], length[stream.name] + 1)
                paths[name] += paths[stream.name]
            if length[name] > limits.CHAIN_LENGTH_MAX:
                raise query.at.error("limit", f"more than {limits.CHAIN_LENGTH_MAX} queries are chained; merge some")
            if paths[name] > limits.CHAIN_PATHS_MAX:
                message = f'readings reach "{name}" in more than {limits.CHAIN_PATHS_MAX:,} ways; merge some queries'
                raise query.at.error("limit", message)
