"""Warnings about apps that run, but probably not as their authors meant."""

from collections.abc import Iterator

from cepaas.language.errors import Advice, Position
from cepaas.language.plan import App, Join, Pattern, Rows, Scan


def review(app: App) -> Iterator[Advice]:
    if not app.queries:
        yield Position(1, 1).advice("no-query", "the app has no query, so it detects nothing")
    written = {(query.partition.number, query.output.name) for query in app.queries if query.partition}
    for query in app.queries:
        source = query.source
        if isinstance(source, Pattern):
            repeats = any(step.repeats_from is not None for step in source.steps)
            if not repeats:
                message = 'this pattern has one attempt and then never fires again; start it with "every"'
                yield query.at.advice("no-every", message)
            elif source.within_ms is None and any(not c.silence_ms for step in source.steps[1:] for c in step.captures):
                message = (
                    'partial matches of this pattern wait for ever; bound them with "within", as in "within 1 min"'
                )
                yield query.at.advice("no-within", message)
        if query.partition:
            for stream in source.streams:
                if query.partition.reaches_every_key(stream.name) and (query.partition.number, stream.name) in written:
                    message = (
                        f'each event of "{stream.name}" reaches every key; to keep it with its own, name the stream'
                    )
                    yield query.at.advice("every-key", f'{message} "#{stream.name}"')
        if query.inserts is Rows.EXPIRED and not (
            isinstance(source, Join) or (isinstance(source, Scan) and source.window)
        ):
            yield query.at.advice("never-expires", "only a window has expired events, so this query inserts nothing")
