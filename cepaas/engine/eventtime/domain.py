"""A clock domain: one key of one partition, or all the queries outside partitions."""

from dataclasses import dataclass, field
from typing import Any, Final

from cepaas.engine.events import NEVER_MS, Event
from cepaas.engine.timers import Timer

LONG_AGO_MS = -NEVER_MS
STEPS_MIN = 1_024  # between the sweeps of a busy domain

# What set a step off orders the steps of one millisecond: a timer, as `TIMERS` plus its query's number, or a reading,
# as its number in order of arrival. An event that a step passes on has that step's cause.
TIMERS = -(2**32)

# When it is evaluated, its own time (earlier, if it came from a clock that is further behind), its cause, its number,
# one event or a chunk, and whether it comes from a backfill.
Waiting = tuple[int, int, int, int, list[Event], bool]
EVENTS: Final = 4


@dataclass(slots=True, eq=False)
class Domain:
    """Its times are event time, unless they say that they are on the log's clock."""

    partition: int
    key: Any
    lag_ms: int  # how far silence keeps its clock behind the log's
    expires_ms: int  # on the log's clock: when to see whether it can be forgotten
    grace_ms: int  # no rule about silence fires before this
    floor_ms: int = LONG_AGO_MS  # its clock is at least this, whatever the lag
    latest_ms: int = LONG_AGO_MS  # of the readings that have set its clock, and of the events that readings caused
    passed_ms: int = LONG_AGO_MS  # the same, with the events that timers caused
    reached_ms: int = LONG_AGO_MS  # of its last step
    backfill_until_ms: int = LONG_AGO_MS  # how far its clock had gone before a restart
    device: str | None = None  # that last set its clock
    put_off_ms: int = NEVER_MS  # a step that waits for other domains to catch up
    retry_ms: int = 0  # on the log's clock: when that step looks again
    fired: dict[int, int] = field(default_factory=dict)  # by query, the time of its last timer
    waiting: list[Waiting] = field(default_factory=list)  # a heap
    timers: list[Timer] = field(default_factory=list)  # a heap

    # The domains that a backlog here has set back, by partition and key, each with the `passed_ms` that it was given.
    followers: dict[tuple[int, Any], int] = field(default_factory=dict)
    followers_lag_ms: int = 0

    # A snapshot leaves the rest out. `Schedule` works these out from the above:
    next_ms: int = NEVER_MS  # of its next step
    cause: int = 0
    timer_is_next: bool = False
    due_ms: int = NEVER_MS  # on the log's clock
    ticket: int = 0  # of its entries in the schedule. Any others are stale

    # And no result depends on these:
    sweep_ms: int = NEVER_MS  # on the log's clock
    visit_ms: int = NEVER_MS  # on the log's clock: its entry in the queue for upkeep
    steps_to_sweep: int = STEPS_MIN

    def watermark_ms(self, log_ms: int) -> int:
        return max(self.floor_ms, log_ms - self.lag_ms)

    def position_ms(self, log_ms: int, lateness_ms: int) -> int:
        """The earliest time at which it can still take an event. Nothing later has been evaluated or swept.

        That trails the watermark by up to the lateness, so what only just misses the watermark keeps its place.
        """
        return min(self.next_ms, max(self.reached_ms, self.watermark_ms(log_ms) - lateness_ms))
