"""What a window hands its rows to: a selection, or one side of a join."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from cepaas.language.expressions import Expression
from cepaas.language.plan import Rows


class Sink(Protocol):
    """Each method writes code. `event` and `now` are the names of an event and of the clock in that code."""

    @property
    def raw(self) -> bool:
        """Whether the stream's events are raw ones, each its own evidence."""

    @property
    def aggregates(self) -> bool:
        """Whether rows can be added without being selected, and each group selected once by `select_groups`."""

    def wants(self, kind: Rows) -> bool:
        """Whether it makes outputs of such rows, so that they have to come at their own time."""

    def chunk(self, now: str) -> AbstractContextManager[None]:
        """Surrounds the rows that are released together."""

    def row(
        self, kind: Rows, event: str, now: str, condition: Expression | None = None, select: bool = True, ts: str = ""
    ) -> None:
        """An event enters or leaves the window. `ts` replaces its usual timestamp: its own, or the clock."""

    def keep(self, event: str, condition: Expression | None) -> None:
        """An event can be found in the window from now on, though it has not come out of it."""

    def drop(self, event: str, condition: Expression | None) -> None:
        """An event can no longer be found in the window, and will never expire."""

    def select_groups(self, now: str) -> None: ...

    def reset(self) -> None:
        """Start the aggregates again, in place of expiring a batch that nobody wants."""


@dataclass(frozen=True, slots=True)
class Passing:
    """A named window that outputs just one kind of row."""

    sink: Sink
    passes: Rows
    aggregates = False

    @property
    def raw(self) -> bool:
        return self.sink.raw

    def wants(self, kind: Rows) -> bool:
        return kind in self.passes and self.sink.wants(kind)

    def chunk(self, now: str) -> AbstractContextManager[None]:
        return self.sink.chunk(now)

    def row(
        self, kind: Rows, event: str, now: str, condition: Expression | None = None, select: bool = True, ts: str = ""
    ) -> None:
        if kind in self.passes:
            self.sink.row(kind, event, now, condition, select, ts)

    def keep(self, event: str, condition: Expression | None) -> None:
        self.sink.keep(event, condition)

    def drop(self, event: str, condition: Expression | None) -> None:
        self.sink.drop(event, condition)

    def select_groups(self, now: str) -> None:
        raise AssertionError

    def reset(self) -> None:
        pass
