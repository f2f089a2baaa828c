"""Rows that may leave in any order."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from typing import Any

from cepaas.engine.events import ORIGIN, Event


class Bag(OrderedDict[tuple[Hashable, int], Any]):
    """Its values are the rows, oldest first. A row is found by identity, in constant time, and may be in it twice."""

    __slots__ = ("_copies",)

    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[Hashable, int] = {}

    def identity(self, row: Any) -> Hashable:
        return id(row)

    def append(self, row: Event | None) -> None:
        identity = self.identity(row)
        copies = self._copies[identity] = self._copies.get(identity, 0) + 1
        self[identity, copies] = row

    def extend(self, rows: Iterable[Event | None]) -> None:
        for row in rows:
            self.append(row)

    def discard(self, row: Event | None) -> bool:
        """Whether the row was there."""
        identity = self.identity(row)
        copies = self._copies.pop(identity, 0)
        if copies > 1:
            self._copies[identity] = copies - 1
        if copies:
            del self[identity, copies]
        return copies > 0

    def omit(self, row: Event) -> None:
        """Let go of a row that still counts. One None stands for all such rows, as it does in evidence."""
        if self.discard(row):
            self.discard(None)
            self.append(None)


class Pairs(Bag):
    """A join builds a pair anew when it expires, so a pair is known by the raw events behind it."""

    __slots__ = ()

    def identity(self, row: Any) -> Hashable:
        return tuple(map(id, row[ORIGIN]))
