"""An app's clock domains, indexed by when each is due, and the upkeep of their queries' state."""

import heapq
from collections.abc import Container, Iterator
from typing import Any

from cepaas.engine.events import NEVER_MS
from cepaas.engine.eventtime.domain import Domain, Turn
from cepaas.engine.routing import SHARED, domain_of
from cepaas.engine.state import Instances
from cepaas.language.limits import AHEAD_MS_MAX
from cepaas.language.plan import App, EventTime, Join, Pattern, Scan

_STALE_TURNS_MIN = 64
# A sweep takes time in proportion to what the domain holds, so the wait for the next one grows with that.
_STEPS_MIN = 1_024
_STEPS_PER_ITEM = 16
_WAIT_MS_MIN = 1_000
_ITEMS_PER_MS = 10


class Domains:
    def __init__(self, app: App, rules: EventTime, queries: list[Instances]) -> None:
        self.by_partition: dict[int, dict[Any, Domain]] = {SHARED: {}} | {domain_of(each): {} for each in app.queries}
        # After so long a silence, a reading that an idle domain would call late is too old in any case.
        self.idle_ms = rules.backfill_ms + rules.lateness_ms + AHEAD_MS_MAX
        self._app = app
        self._lateness_ms = rules.lateness_ms
        self._turns: list[Turn] = []  # a heap. A turn is stale unless its domain points to it
        self._turns_max = _STALE_TURNS_MIN
        self._queries: dict[int, list[Instances]] = {partition: [] for partition in self.by_partition}
        for query, instances in zip(app.queries, queries, strict=True):
            if instances.stateful:
                self._queries[domain_of(query)].append(instances)
        self._lifetimes_ms = {
            partition: min((each.lifetime_ms for each in members if each.lifetime_ms is not None), default=NEVER_MS)
            for partition, members in self._queries.items()
        }

    def __iter__(self) -> Iterator[Domain]:
        return (domain for domains in self.by_partition.values() for domain in domains.values())

    def get(self, partition: int, key: Any, log_ms: int) -> Domain:
        domain = self.by_partition[partition].get(key)
        if domain is None:
            domain = self.by_partition[partition][key] = Domain(
                partition, key, self._lateness_ms, log_ms + self.idle_ms
            )
        return domain

    def states(self, domain: Domain) -> list[tuple[Instances, list[Any]]]:
        return [
            (each, each.states[domain.key]) for each in self._queries[domain.partition] if domain.key in each.states
        ]

    # The index

    @property
    def due_ms(self) -> int:
        return self._turns[0][0] if self._turns else NEVER_MS

    def index(self, domain: Domain, log_ms: int) -> None:
        turn = domain.next_turn(log_ms)
        if turn != domain.turn:
            domain.turn = turn
            heapq.heappush(self._turns, turn)
            if len(self._turns) > self._turns_max:
                self._turns = sorted(each.turn for each in self if each.turn)
                self._turns_max = 2 * len(self._turns) + _STALE_TURNS_MIN

    def take_due(self, log_ms: int) -> tuple[int, Domain] | None:
        """The next domain that is due by then, and when. It stays out of the index until it is put back."""
        while self._turns and self._turns[0][0] <= log_ms:
            turn = heapq.heappop(self._turns)
            domain = self.by_partition[turn[2]].get(turn[3])
            if domain and domain.turn is turn:
                domain.turn = None
                return turn[0], domain
        return None

    # Upkeep

    def note_work(self, domain: Domain, log_ms: int) -> None:
        domain.steps_to_sweep -= 1
        if domain.steps_to_sweep < -_STEPS_MIN:
            domain.sweep_ms = log_ms
        elif domain.sweep_ms == NEVER_MS:
            self._plan_sweep(domain, log_ms, 0)

    def sweep(self, domain: Domain, log_ms: int) -> int:
        """Sweep by the domain's own clock, and count what is left."""
        now_ms, total = min(domain.watermark_ms(log_ms), domain.next_ms - 1), 0
        for instances, state in self.states(domain):
            held = sum([part.sweep(state, now_ms) for part in reversed(instances.parts.values())])
            total += held
            if not held and instances.partitioned:
                del instances.states[domain.key]
        domain.sweep_ms, domain.steps_to_sweep = NEVER_MS, _STEPS_PER_ITEM * total
        if total:
            self._plan_sweep(domain, log_ms, total)
        return total

    def tidy(self, domain: Domain, log_ms: int) -> None:
        """A domain is forgotten only at its own set times, since whether it is known shows in the results."""
        held = self.sweep(domain, log_ms)
        if log_ms >= domain.expires_ms:
            if not held and domain.next_ms == NEVER_MS and domain.partition != SHARED:
                del self.by_partition[domain.partition][domain.key]
                return
            domain.expires_ms = log_ms + self.idle_ms
        self.index(domain, log_ms)

    def rewind(self, domain: Domain, log_ms: int) -> list[Instances]:
        """Prepare for the clock to go back, and return the instances that have to start again.

        What has expired stays expired. Open matches, running totals and tables carry on. A window, an output rate or
        an opening silence that timers have carried past the last reading cannot be taken back.
        """
        self.sweep(domain, log_ms)
        if domain.latest_ms is None:
            moved = {timer[1] for timer in domain.timers if timer[0] < NEVER_MS} | domain.fired.keys()
        else:
            moved = {query for query, fired_ms in domain.fired.items() if fired_ms > domain.latest_ms}
        domain.fired.clear()
        again = [each for each in self._queries[domain.partition] if each.number in moved and self._restarts(each)]
        self.drop_timers(domain, {each.number for each in again})
        for instances in again:
            instances.states.pop(domain.key, None)
        return [each for each in again if each.eager or not each.partitioned]

    @staticmethod
    def drop_timers(domain: Domain, queries: Container[int]) -> None:
        domain.timers = sorted(timer for timer in domain.timers if timer[0] == NEVER_MS or timer[1] not in queries)

    def _restarts(self, instances: Instances) -> bool:
        source = self._app.queries[instances.number].source
        return isinstance(source, Scan | Join) or (isinstance(source, Pattern) and instances.eager)

    def _plan_sweep(self, domain: Domain, log_ms: int, held: int) -> None:
        if (lifetime_ms := self._lifetimes_ms[domain.partition]) != NEVER_MS:
            domain.sweep_ms = log_ms + max(_WAIT_MS_MIN, lifetime_ms // 2, held // _ITEMS_PER_MS)
