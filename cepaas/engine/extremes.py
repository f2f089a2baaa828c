"""The least of some values that come and go. The greatest is the least of their negations."""

from collections import deque
from collections.abc import Callable
from heapq import heapify, heappop, heappush
from itertools import islice
from typing import Any

from cepaas.engine.events import Event

# In any order: how often each value is there, and a heap of them. A value that has gone stays until it is on top.


def push(counts: dict[Any, int], heap: list[Any], value: Any) -> None:
    if value not in counts:
        heappush(heap, value)
    counts[value] = counts.get(value, 0) + 1


def withdraw(counts: dict[Any, int], heap: list[Any], value: Any) -> None:
    if left := counts.pop(value, 1) - 1:
        counts[value] = left
    elif len(heap) > 2 * len(counts):
        heap[:] = counts
        heapify(heap)
    else:
        while heap and heap[0] not in counts:
            heappop(heap)


class Candidates:
    """Of rows that leave in order, those that no later one beats, as of the last time that anybody asked."""

    _seen = 0
    _queue: deque[tuple[Any, int]] | None = None  # each one's value and serial number

    def best(self, rows: deque[Event], added: int, value_of: Callable[[Event], Any], sign: int) -> Any:
        """`rows` are the last of all that were `added`. Each is looked at once at most, however often this is asked."""
        queue = self._queue = self._queue or deque()
        oldest = added - len(rows)
        while queue and queue[0][1] < oldest:
            queue.popleft()
        start, self._seen = max(self._seen, oldest), added
        for serial, row in enumerate(reversed([*islice(reversed(rows), added - start)]), start):
            if (value := value_of(row)) is not None:
                value *= sign
                while queue and value < queue[-1][0]:
                    queue.pop()
                queue.append((value, serial))
        return sign * queue[0][0] if queue else None
