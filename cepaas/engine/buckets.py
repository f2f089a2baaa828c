"""Where a named aggregation's buckets lie in time. A bucket is what one group has had in one period."""

import heapq
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple

from cepaas.engine.events import NEVER_MS, Event

Group = tuple[Any, ...]
Series = list[tuple[int, Group]]  # buckets in the order of their starts

_RECENT_SLOTS = 2
_start = itemgetter(0)


class Slot(NamedTuple):
    """The buckets that start at one time."""

    since_ms: int  # when its retention begins
    latest: dict[Group, tuple[int, Event]]  # each group's event with the latest time, and that time


class Timeline:
    """The buckets of one length, such as all the minutes."""

    def __init__(self, retention_ms: int | None) -> None:
        self.slots: dict[int, Slot] = {}  # by start, in the order that they were opened
        self.recent: deque[int] = deque(maxlen=_RECENT_SLOTS)  # the starts of those opened last
        self._retention_ms = retention_ms
        self._ages: list[tuple[int, int]] = []  # a heap of each slot's `since_ms` and start
        self._indexes: dict[tuple[int, ...], dict[Group, Series]] = {}

    def index(self, parts: tuple[int, ...]) -> None:
        """Hash the buckets on these parts of their groups. Ask before the first one is opened."""
        self._indexes.setdefault(parts, {})

    def open(self, start_ms: int, since_ms: int) -> Slot:
        slot = self.slots[start_ms] = Slot(since_ms, {})
        self.recent.append(start_ms)
        heapq.heappush(self._ages, (since_ms, start_ms))
        return slot

    def enter(self, start_ms: int, group: Group) -> None:
        for index, key in self._places(group):
            insort(index.setdefault(key, []), (start_ms, group), key=_start)

    def find(self, parts: tuple[int, ...], key: Group, start_ms: int, end_ms: int) -> Series:
        series = self._indexes[parts].get(key, [])
        return series[_between(series, start_ms, end_ms)]

    @property
    def expires_ms(self) -> int:
        """When the first slot has been kept for long enough."""
        return self._ages[0][0] + self._retention_ms if self._ages and self._retention_ms is not None else NEVER_MS

    def purge(self, now_ms: int) -> Iterator[tuple[int, Group]]:
        """Remove the buckets that have been kept for long enough, and yield them."""
        while self.expires_ms <= now_ms:
            _, start_ms = heapq.heappop(self._ages)
            if start_ms in self.recent:
                self.recent.remove(start_ms)
            for group in list(self.slots[start_ms].latest):
                self.remove(start_ms, group, whole_slot=True)
                yield start_ms, group
            del self.slots[start_ms]

    def remove(self, start_ms: int, group: Group, whole_slot: bool = False) -> None:
        """Where the `whole_slot` is going, the first of its buckets takes its neighbours out of the indexes."""
        del self.slots[start_ms].latest[group]
        for index, key in self._places(group):
            series = index.get(key, [])
            same = _between(series, start_ms, start_ms + 1)
            series[same] = [] if whole_slot else [bucket for bucket in series[same] if bucket[1] != group]
            if not series:
                index.pop(key, None)

    def _places(self, group: Group) -> list[tuple[dict[Group, Series], Group]]:
        return [(index, tuple([group[part] for part in parts])) for parts, index in self._indexes.items()]


def _between(series: Series, start_ms: int, end_ms: int) -> slice:
    return slice(bisect_left(series, start_ms, key=_start), bisect_left(series, end_ms, key=_start))
