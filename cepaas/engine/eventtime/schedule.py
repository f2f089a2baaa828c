"""The order in which the domains take their steps.

A step is due when its domain's watermark reaches it, and steps that are due together go in order of their own times.
Live clocks differ by up to the lateness, so a step also waits for the earlier ones of the live domains that feed its
own, until it is twice the lateness old. Nothing ever waits for a domain that is further behind than that.
"""

from heapq import heapify, heappop, heappush
from typing import Any

from cepaas.engine.events import NEVER_MS
from cepaas.engine.eventtime import links
from cepaas.engine.eventtime.domain import TIMERS, Domain
from cepaas.language.plan import App

_STALE_MIN = 64

# A step's place among those that are due together: time, cause, rank, key. Then the ticket and the domain.
_Place = tuple[int, int, int, Any, int, Domain]


class Schedule:
    def __init__(self, app: App, lateness_ms: int) -> None:
        self.live_lag_ms = 2 * lateness_ms
        self._ranks = links.ranks(app)
        self._tickets = 0
        self._turns: list[tuple[int, int, int, int, Any, int, Domain]] = []  # a heap: when due, and then a `_Place`
        self._tickets_max = _STALE_MIN  # until the next clearing of stale entries

        awaited = links.awaited(app) if lateness_ms else {}
        self._live: dict[int, list[_Place]] = {each: [] for others in awaited.values() for each in others}  # heaps
        self._awaited = {each: [self._live[other] for other in others] for each, others in awaited.items() if others}

    @property
    def due_ms(self) -> int:
        return self._turns[0][0] if self._turns else NEVER_MS

    def enter(self, domain: Domain, log_ms: int) -> None:
        """Call after every change to a domain's clock, events or timers."""
        at_ms, cause, timer_is_next = NEVER_MS, 0, False
        if domain.waiting:
            at_ms, _, cause, _, _, _ = domain.waiting[0]
        if domain.timers:
            timer_ms, query, _, _ = domain.timers[0]
            if timer_ms < at_ms or (timer_ms == at_ms and TIMERS + query <= cause):
                at_ms, cause, timer_is_next = timer_ms, TIMERS + query, True
        domain.timer_is_next = timer_is_next
        if at_ms == NEVER_MS:
            domain.next_ms, domain.ticket = NEVER_MS, 0
            return

        due_ms = at_ms + domain.lag_ms
        if due_ms < log_ms or at_ms <= domain.floor_ms:
            due_ms = log_ms
        if at_ms == domain.put_off_ms:
            due_ms = max(due_ms, domain.retry_ms)
        if domain.ticket and due_ms == domain.due_ms and at_ms == domain.next_ms and cause == domain.cause:
            return
        domain.due_ms, domain.next_ms, domain.cause = due_ms, at_ms, cause
        domain.ticket = self._tickets = self._tickets + 1
        turn = (due_ms, at_ms, cause, self._ranks[domain.partition], domain.key, domain.ticket, domain)
        heappush(self._turns, turn)
        if domain.partition in self._live and due_ms - at_ms <= self.live_lag_ms:
            heappush(self._live[domain.partition], turn[1:])
        if self._tickets > self._tickets_max:
            self._clear_stale()

    def take(self, log_ms: int) -> Domain | None:
        """The next domain that is due by then. It stays out of the schedule until it is entered again."""
        turns = self._turns
        while turns and turns[0][0] <= log_ms:
            turn = heappop(turns)
            domain = turn[6]
            if domain.ticket == turn[5] and not (domain.partition in self._awaited and self._put_off(turn[1:])):
                domain.ticket = 0
                return domain
        return None

    def _put_off(self, place: _Place) -> bool:
        at_ms, domain = place[0], place[5]
        log_ms, last_chance_ms = domain.due_ms, at_ms + self.live_lag_ms
        if log_ms >= last_chance_ms:
            return False
        for live in self._awaited[domain.partition]:
            while live and live[0][5].ticket != live[0][4]:
                heappop(live)
            if live and live[0] < place:
                # Each wait at least doubles the last, or a step might look again after every step of a large fleet.
                waited_ms = max(1, log_ms - at_ms - domain.lag_ms)
                domain.put_off_ms = at_ms
                domain.retry_ms = min(last_chance_ms, max(live[0][5].due_ms, log_ms + waited_ms))
                self.enter(domain, log_ms)
                return True
        return False

    def _clear_stale(self) -> None:
        heaps: list[list[Any]] = [self._turns, *self._live.values()]
        for heap in heaps:
            heap[:] = [entry for entry in heap if entry[-1].ticket == entry[-2]]
            heapify(heap)
        self._tickets_max = self._tickets + 8 * len(self._turns) + _STALE_MIN * len(heaps)
