"""An app's timers. Those due together fire in the order of their queries, and then of their partition keys."""

import heapq
from collections.abc import Callable, Set
from functools import partial
from typing import Any

from cepaas.engine.events import NEVER_MS

Timer = tuple[int, int, int, Any]  # due, query, which of its timers, partition key


class Timers:
    def __init__(self, on_due: Callable[[int, int, int, Any], None]) -> None:
        self.heap: list[Timer] = [(NEVER_MS, 0, 0, None)]  # never empty, so that the next one is `[0]`
        self.grace_ms = -NEVER_MS  # no rule about silence fires before this time
        self.keep: Callable[[Timer], None] = partial(heapq.heappush, self.heap)  # in event time, each key has a heap
        self.cancel: Callable[[Set[int], Any], None] = self._cancel  # for a timer: forget its key's, of these queries
        self._cancelled: set[tuple[int, Any]] = set()
        self._on_due = on_due
        self._firing: int | None = None  # the query whose timer is running

    @property
    def pending(self) -> list[Timer]:
        return [timer for timer in self.heap if timer[0] < NEVER_MS]

    def schedule(self, due_ms: int, query: int, timer: int, key: Any) -> None:
        if due_ms < NEVER_MS:
            self.keep((due_ms, query, timer, key))

    def fire(self, now_ms: int) -> None:
        heap, now_ms = self.heap, min(now_ms, NEVER_MS - 1)
        while heap[0][0] <= now_ms:
            due_ms, self._firing, timer, key = heapq.heappop(heap)
            self._on_due(due_ms, self._firing, timer, key)
            if self._cancelled and heap[0][:2] != (due_ms, self._firing):  # many keys go at once, in one pass
                heap[:] = [each for each in heap if each[0] == NEVER_MS or (each[1], each[3]) not in self._cancelled]
                heapq.heapify(heap)
                self._cancelled.clear()
        self._firing = None

    def run(self, timer: Timer) -> None:
        """Fire one that was kept elsewhere."""
        self._firing = timer[1]
        self._on_due(*timer)
        self._firing = None

    def precedes_timers_of(self, query: int) -> bool:
        return self._firing is not None and self._firing < query

    def _cancel(self, queries: Set[int], key: Any) -> None:
        self._cancelled.update((query, key) for query in queries)
