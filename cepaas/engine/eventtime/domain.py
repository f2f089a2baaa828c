"""A clock domain: one key of one partition, or all the queries outside partitions."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cepaas.engine.events import NEVER_MS, Event
from cepaas.engine.timers import Timer

# The log's time at which a domain has work, its own time then, and its partition and key.
Turn = tuple[int, int, int, Any]


class Waiting(NamedTuple):
    at_ms: int  # on the domain's clock
    own_ms: int  # earlier than that for an event that came from a domain that is further behind
    number: int  # in order of arrival
    events: list[Event]  # one, or a chunk
    backfill: bool


@dataclass(slots=True)
class Domain:
    partition: int
    key: Any
    lag_ms: int  # how far silence keeps its clock behind the log's
    expires_ms: int  # on the log's clock: when to see whether it can be forgotten
    floor_ms: int = -NEVER_MS  # its clock is at least this, whatever the lag
    latest_ms: int | None = None  # the latest time of an event that has set its clock
    has_readings: bool = False  # without any, it follows the events that other domains pass to it
    device: str | None = None  # that last set its clock
    backfill_until_ms: int = -NEVER_MS  # how far its clock had gone before a restart
    fired: dict[int, int] = field(default_factory=dict)  # by query, the time of its last timer
    waiting: list[Waiting] = field(default_factory=list)  # a heap
    timers: list[Timer] = field(default_factory=lambda: [(NEVER_MS, 0, 0, None)])  # a heap

    # No result depends on these, and a snapshot leaves them out.
    turn: Turn | None = None
    sweep_ms: int = NEVER_MS  # on the log's clock
    steps_to_sweep: int = 0

    @property
    def next_ms(self) -> int:
        """The time of its next event or timer."""
        return min(self.waiting[0].at_ms, self.timers[0][0]) if self.waiting else self.timers[0][0]

    def watermark_ms(self, log_ms: int) -> int:
        return max(self.floor_ms, log_ms - self.lag_ms)

    def next_turn(self, log_ms: int) -> Turn:
        next_ms = self.next_ms
        work_ms = log_ms if next_ms <= self.floor_ms else next_ms + self.lag_ms
        return max(log_ms, min(work_ms, self.sweep_ms, self.expires_ms)), next_ms, self.partition, self.key
