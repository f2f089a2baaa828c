"""Which of a tenant's apps have work, found without looking at the others."""

import heapq
from collections.abc import Iterator

from cepaas.pipeline.deployment import NEVER_MS, Deployment

_STALE_ENTRIES_MIN = 64


class Agenda:
    """Apps go by their places in the order in which they run. Work is readings in the inbox, or something due."""

    def __init__(self, deployments: list[Deployment]) -> None:
        self.deployments = deployments
        self._woken = [place for place, each in enumerate(deployments) if each.inbox]  # a heap
        self._due: list[tuple[int, int]] = []  # a heap of times and places. An entry may be too early, never too late
        self._listed_ms = [NEVER_MS] * len(deployments)  # each app's entry there; any other is stale
        self._changed = set(range(len(deployments)))

    def __len__(self) -> int:
        return len(self.deployments)

    @property
    def due_ms(self) -> int:
        self._list_changed()
        while self._due:
            due_ms, place = self._due[0]
            if due_ms == self._listed_ms[place] == self.deployments[place].due_ms:
                return due_ms
            self._take_earliest()
            self._list_changed()
        return NEVER_MS

    def wake(self, place: int) -> None:
        """The app's inbox is no longer empty."""
        heapq.heappush(self._woken, place)

    def reconsider(self) -> None:
        """Something other than a run may have brought any app's timers forward."""
        self._changed.update(range(len(self.deployments)))

    def ready(self, until_ms: int) -> Iterator[Deployment]:
        """The apps that may have work by then, in order, including those that an earlier one's exports wake."""
        self._list_changed()
        while self._due and self._due[0][0] <= until_ms:
            self.wake(self._take_earliest())
        last = None
        while self._woken:
            if (place := heapq.heappop(self._woken)) != last:
                last = place
                yield self.deployments[place]
                self._changed.add(place)

    def _take_earliest(self) -> int:
        due_ms, place = heapq.heappop(self._due)
        if due_ms == self._listed_ms[place]:
            self._listed_ms[place] = NEVER_MS
            self._changed.add(place)
        return place

    def _list_changed(self) -> None:
        while self._changed:
            place = self._changed.pop()
            if (due_ms := self.deployments[place].due_ms) < self._listed_ms[place]:
                self._listed_ms[place] = due_ms
                heapq.heappush(self._due, (due_ms, place))
        if len(self._due) > 2 * len(self.deployments) + _STALE_ENTRIES_MIN:
            self._due = sorted((due_ms, place) for place, due_ms in enumerate(self._listed_ms) if due_ms < NEVER_MS)
