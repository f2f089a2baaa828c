"""Decides when to sweep each query, so that stale state goes soon and sweeping stays a small part of the work."""

from dataclasses import dataclass

from cepaas.engine.events import NEVER_MS
from cepaas.engine.snapshots import without_collection
from cepaas.engine.state import Instances

# A sweep takes time in proportion to what the query holds, so the wait for the next one grows with that.
_EVENTS_MIN = 65_536
_EVENTS_PER_ITEM = 16
_WAIT_MS_MIN = 1_000
_ITEMS_PER_MS = 10


@dataclass(slots=True)
class _Turn:
    instances: Instances
    held: int = 0
    at_events: int = _EVENTS_MIN
    at_ms: int = NEVER_MS

    def wait(self, now_ms: int) -> None:
        if (lifetime_ms := self.instances.lifetime_ms) is not None:
            self.at_ms = min(self.at_ms, now_ms + max(_WAIT_MS_MIN, lifetime_ms // 2, self.held // _ITEMS_PER_MS))


class Sweeper:
    def __init__(self, queries: list[Instances]) -> None:
        self.due_ms = NEVER_MS
        self._turns = [_Turn(instances) for instances in queries if instances.stateful]
        self._events = 0
        self._due_events = _EVENTS_MIN
        self._some_asleep = True  # a query that holds nothing needs no sweep until the next event

    @property
    def held(self) -> int:
        """About how many events, matches and keys the app held at its queries' last sweeps."""
        return sum(turn.held for turn in self._turns)

    def note(self, events: int, now_ms: int) -> None:
        self._events += events
        if events and self._some_asleep:
            self._some_asleep = False
            for turn in self._turns:
                turn.wait(now_ms)
                self.due_ms = min(self.due_ms, turn.at_ms)
        if self._events >= self._due_events or now_ms >= self.due_ms:
            self.sweep(now_ms, everything=False)

    def sweep(self, now_ms: int, everything: bool) -> None:
        for turn in self._turns:
            if everything or self._events >= turn.at_events or now_ms >= turn.at_ms:
                turn.held = _sweep(turn.instances, now_ms)
                turn.at_events = self._events + _EVENTS_MIN + _EVENTS_PER_ITEM * turn.held
                turn.at_ms = NEVER_MS
                if turn.held:
                    turn.wait(now_ms)
                else:
                    self._some_asleep = True
        self._due_events = min((turn.at_events for turn in self._turns), default=NEVER_MS)
        self.due_ms = min((turn.at_ms for turn in self._turns), default=NEVER_MS)


@without_collection()
def _sweep(instances: Instances, now_ms: int) -> int:
    """A key whose state is as good as new is forgotten. State that waits for a timer is never as good as new."""
    sweeps = [part.sweep for part in reversed(instances.parts.values())]  # the window first: it empties the groups
    total = 0
    for key, state in list(instances.states.items()):
        held = sum([sweep(state, now_ms) for sweep in sweeps])
        total += held
        if not held and instances.partitioned:
            del instances.states[key]
    return total
