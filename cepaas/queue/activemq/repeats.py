"""Tells a message that has been copied from one that has not.

A highest sequence would not do. A message can be overtaken, as when an operator moves it back from another queue, and
it must not then pass for a repeat. So a mark lists the runs of sequences that were seen, which is nearly always one.
Past either limit the oldest are forgotten: a very late repeat would count twice, and nothing would be lost.
"""

import msgspec

from cepaas.queue.activemq.envelope import Envelope

SOURCES_MAX = 1000
RUNS_MAX = 100

Runs = list[tuple[int, int]]  # first and last, in order
_PREFIX = "activemq/"


class Repeats:
    def __init__(self, marks: dict[str, bytes]) -> None:
        # By epoch at first, and from then on with the latest to be heard last.
        self._seen = {
            source: msgspec.msgpack.decode(marks[source], type=Runs)
            for source in sorted(marks)
            if source.startswith(_PREFIX)
        }

    def is_repeat(self, envelope: Envelope) -> bool:
        return any(first <= envelope.sequence <= last for first, last in self._seen.get(_source(envelope), ()))

    def add(self, envelope: Envelope) -> dict[str, bytes | None]:
        """Returns the marks to commit with its records."""
        source = _source(envelope)
        runs: Runs = []
        for first, last in sorted([*self._seen.pop(source, ()), (envelope.sequence, envelope.sequence)]):
            if runs and runs[-1][1] + 1 == first:
                runs[-1] = runs[-1][0], last
            else:
                runs.append((first, last))
        self._seen[source] = runs[-RUNS_MAX:]
        marks: dict[str, bytes | None] = {source: msgspec.msgpack.encode(self._seen[source])}
        if len(self._seen) > SOURCES_MAX:
            oldest = next(iter(self._seen))
            del self._seen[oldest]
            marks[oldest] = None
        return marks


def _source(envelope: Envelope) -> str:
    return f"{_PREFIX}{envelope.epoch:020}/{envelope.producer}"
