"""`@purge` on a partition: a key that has been idle for long enough is forgotten, whatever it holds."""

from collections.abc import Sequence
from typing import Any

from cepaas.engine.code import Code
from cepaas.engine.routing import domain_of
from cepaas.engine.snapshots import EventReader, EventWriter
from cepaas.engine.state import Arrival, Instances, State
from cepaas.language.plan import App, Purge


class PurgeGenerator:
    def __init__(
        self, code: Code, app: App, instances: Instances, queries: Sequence[Instances], keys: dict[int, dict[Any, None]]
    ) -> None:
        """`queries` and `keys` are the whole app's, and are complete by the time that it runs."""
        query = app.queries[instances.number]
        assert isinstance(query.source, Purge) and query.partition
        self._purge, self._partition = query.source, query.partition.number
        self._numbers = {number for number, each in enumerate(app.queries) if domain_of(each) == self._partition}
        self._instances, self._queries, self._keys = instances, queries, keys
        self._heard = instances.cell("None")
        self._event = instances.cell("None")  # so that erasing the key's readings erases the key
        instances.add_part("purge", self)
        instances.on_outage = self._excuse
        self._bound = code.bind(self, "purge")
        with code.function("idle", "s", "now", "key") as function:
            code.line(f"{self._bound}.check(s, now, key)")
        self._timer = instances.timer(function)

    def receive(self, arrival: Arrival) -> None:
        code = arrival.code
        with arrival.instance(self._instances):
            with code.when(f"s[{self._heard}] is None"):
                self._instances.schedule(self._timer, f"{self._bound}.due_ms({arrival.now})")
            code.line(f"s[{self._heard}] = {arrival.now}")
            code.line(f"s[{self._event}] = {'rows[-1]' if arrival.chunked else 'e'}")

    def due_ms(self, heard_ms: int) -> int:
        """Keys go together, at multiples of the interval, so that their timers are cancelled in one pass."""
        interval_ms = self._purge.interval_ms
        return ((heard_ms + self._purge.idle_ms) // interval_ms + 1) * interval_ms

    def check(self, state: State, now_ms: int, key: Any) -> None:
        timers = self._instances.timers
        if (due_ms := self.due_ms(state[self._heard])) > now_ms:
            timers.schedule(due_ms, self._instances.number, self._timer, key)
            return
        for number in self._numbers:
            self._queries[number].states.pop(key, None)
        self._keys.get(self._partition, {}).pop(key, None)
        timers.cancel(self._numbers, key)

    def _excuse(self, state: State, start_ms: int, end_ms: int) -> None:
        """A key is not idle while nothing can be heard."""
        state[self._heard] += max(0, end_ms - max(start_ms, state[self._heard]))

    # Part

    def sweep(self, state: State, now_ms: int) -> int:
        return 1

    def dump(self, state: State, events: EventWriter) -> Any:
        return [state[self._heard], events.one(state[self._event])]

    def load(self, state: State, saved: Any, events: EventReader) -> None:
        state[self._heard], state[self._event] = saved[0], events.one(saved[1])
