"""The waits of `not X for T`.

An absent capture's slot holds the time at which its wait ends, then True if it did, or False if X came first. Every
wait of one capture is as long as the others, so a plain queue keeps them in order, and an instance needs one timer.
"""

from dataclasses import dataclass
from typing import Any

from cepaas.engine.events import NEVER_MS
from cepaas.engine.patterns.pools import DEADLINE, STEP, Match, Pool
from cepaas.engine.state import Instances, State


@dataclass(frozen=True, slots=True)
class Silences:
    instances: Instances
    armed: int  # cell: when the instance's timer is due, or None. A timer for any other time is stale.

    def arm(self, state: State, due_ms: int, key: Any) -> None:
        if state[self.armed] is None or due_ms < state[self.armed]:
            state[self.armed] = due_ms
            self.instances.timers.schedule(due_ms, self.instances.number, 0, key)  # its source's only timer

    def start(self, state: State, pool: Pool, match: Match, now_ms: int, key: Any) -> None:
        """Start the wait, or start it again: only a first step does that, and it has but one match."""
        assert pool.waits is not None and pool.capture.silence_ms is not None
        if match[pool.slot] is None:
            state[pool.waits].append(match)
        match[pool.slot] = now_ms + pool.capture.silence_ms
        if match[pool.slot] < self.instances.timers.grace_ms:
            _postpone(match, pool, self.instances.timers.grace_ms)
        self.arm(state, match[pool.slot], key)

    def next_ended(self, state: State, pool: Pool, now_ms: int, key: Any) -> Match | None:
        """A match whose wait is over. When there are no more, the timer is set for the next."""
        assert pool.waits is not None
        waits = state[pool.waits]
        while waits:
            match = waits[0]
            live = is_waiting(match, pool, now_ms)
            if live and match[pool.slot] > now_ms:
                self.arm(state, match[pool.slot], key)
                break
            waits.popleft()
            if live:
                match[pool.slot] = True
                return match  # type: ignore[no-any-return]
        return None

    def excuse(self, state: State, pool: Pool, start_ms: int, end_ms: int) -> None:
        assert pool.waits is not None and pool.capture.silence_ms is not None
        for match in state[pool.waits]:
            if is_waiting(match, pool, start_ms):
                due_ms = min(match[pool.slot] + end_ms - start_ms, end_ms + pool.capture.silence_ms)
                _postpone(match, pool, max(due_ms, self.instances.timers.grace_ms))


def is_waiting(match: Match, pool: Pool, now_ms: int) -> bool:
    return type(match[pool.slot]) is int and match[STEP] <= pool.step and now_ms <= match[DEADLINE]


def _postpone(match: Match, pool: Pool, due_ms: int) -> None:
    """`within` gives way by as much, or the delay would cost the alarm."""
    if match[DEADLINE] != NEVER_MS:
        match[DEADLINE] += due_ms - match[pool.slot]
    match[pool.slot] = due_ms
