"""A leading `every` on a count alone, as in `every a=A<10:>`.

There is always exactly one attempt there, and it is just the tail of the run, so no match is made until the count has
its minimum. The run's `busy_at` says where that will be, and therefore where the attempt begins.
"""

from dataclasses import dataclass

from cepaas.engine.events import TS
from cepaas.engine.patterns.pools import Run
from cepaas.engine.patterns.tally import Tally
from cepaas.engine.state import State


@dataclass(frozen=True, slots=True)
class Opening:
    run: Run
    minimum: int
    within_ms: int | None
    tally: Tally

    def start(self, state: State) -> int:
        """The position in the run of the attempt's first event, which may be yet to come."""
        busy_at: int = state[self.run.busy_at]
        return busy_at - self.minimum

    def start_at(self, state: State, position: int) -> None:
        state[self.run.busy_at] = position + self.minimum

    def has_begun(self, state: State) -> bool:
        return self.start(state) < len(state[self.run.events])

    def expire(self, state: State, now_ms: int) -> None:
        """Replace each overdue attempt by one that begins with the first event after its deadline.

        This can wait until the attempt would complete, since the one that replaces it can only complete later.
        """
        if self.within_ms is None:
            return
        run, start = state[self.run.events], self.start(state)
        while start < len(run) and now_ms > (deadline_ms := run[start][TS] + self.within_ms):
            self.tally.expired[0] += 1
            while start < len(run) and run[start][TS] <= deadline_ms:
                start += 1
        self.start_at(state, start)
