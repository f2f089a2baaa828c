"""An iterator that can be read ahead, a bounded way, without losing its place."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

AHEAD_ITEMS_MAX = 20_000


class Lookahead(Generic[T]):
    def __init__(self, items: Iterable[T]) -> None:
        self._items = iter(items)
        self._held: deque[T] = deque()

    def __iter__(self) -> Iterator[T]:
        return self

    def __next__(self) -> T:
        return self._held.popleft() if self._held else next(self._items)

    def ahead(self) -> Iterator[T]:
        """The items to come. Only as many are read as are asked for, since a pipe may be slow to give more."""
        yield from tuple(self._held)
        while len(self._held) < AHEAD_ITEMS_MAX:
            try:
                item = next(self._items)
            except StopIteration:
                return
            self._held.append(item)
            yield item
