"""Puts each clock domain's events in order, and runs them and its timers as its watermark passes.

Every step happens at a time on the log's clock that the readings alone decide, and steps that are due together go in
order of their own times. So the order of outputs, too, is the same however the log is batched.
"""

import heapq
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from cepaas.engine.events import NEVER_MS, ORIGIN, STREAM, TS, VALUES, Event, Fault
from cepaas.engine.eventtime.domain import Domain, Waiting
from cepaas.engine.eventtime.domains import Domains
from cepaas.engine.program import Program
from cepaas.engine.routing import SHARED, Entry, domain_of
from cepaas.engine.timers import Timers
from cepaas.formats.instants import instant_ms
from cepaas.formats.values import Unreadable
from cepaas.language.limits import AHEAD_MS_MAX
from cepaas.language.plan import App, EventTime


class Backfill(tuple[Any, ...]):
    """An output for a time that its key's clock had already passed once."""

    __slots__ = ()


class Driver:
    def __init__(self, app: App, rules: EventTime, program: Program, timers: Timers, start_ms: int) -> None:
        self.log_ms = start_ms
        self.grace_ms = -NEVER_MS  # on the log's clock
        self.arrivals = 0
        self.domains = Domains(app, rules, program.instances)
        self._app = app
        self._rules = rules
        self._program = program
        self._timers = timers
        self._namespace = program.code.namespace
        self._running: Domain | None = None
        self._backfill = False  # whether the running step is

        self._namespace["cross"] = self._cross
        for timer in timers.pending:
            self._keep_timer(timer)
        timers.keep = self._keep_timer
        self.domains.index(self.domains.get(SHARED, None, start_ms), start_ms)

    def feed(self, readings: Sequence[Event]) -> None:
        for reading in readings:
            self.advance(reading[TS])
            try:
                self._admit(reading)
            except Unreadable as error:
                self._program.faults.append(Fault(str(error), reading))
        self.advance(self.log_ms)

    def advance(self, log_ms: int) -> None:
        while due := self.domains.take_due(log_ms):
            self.log_ms, domain = max(self.log_ms, due[0]), due[1]
            if domain.next_ms <= domain.watermark_ms(self.log_ms):
                self._step(domain)
            else:
                self.domains.tidy(domain, self.log_ms)
        self.log_ms = max(self.log_ms, log_ms)

    def excuse(self, start_ms: int, end_ms: int, grace_ms: int) -> None:
        self.grace_ms = max(self.grace_ms, end_ms + grace_ms)
        for domain in self.domains:
            self._timers.grace_ms = self.grace_ms - domain.lag_ms
            for instances, state in self.domains.states(domain):
                if instances.on_outage:
                    instances.on_outage(state, start_ms - domain.lag_ms, end_ms - domain.lag_ms)

    def held(self) -> int:
        total = 0
        for domain in self.domains:
            total += self.domains.sweep(domain, self.log_ms) + len(domain.waiting) + (domain.partition != SHARED)
            self.domains.index(domain, self.log_ms)
        return total

    # Into the domains

    def _admit(self, reading: Event) -> None:
        """Raises `Unreadable` if any query has to go without the reading."""
        own_ms = self._time_of(reading)
        events = [(reading[STREAM], own_ms, *reading[ORIGIN:])]
        entries = self._program.entries[reading[STREAM]]
        missed: list[tuple[Domain, int]] = []
        reached = 0
        for entry in entries.values():
            for key in self._keys(entry, events[0], own_ms):
                domain = self.domains.get(entry.partition, key, self.log_ms)
                behind_ms = domain.watermark_ms(self.log_ms) - own_ms
                if not entry.broadcast and (domain.latest_ms is None or own_ms > domain.latest_ms):
                    self._set_clock(domain, own_ms, reading[ORIGIN][0])
                elif not entry.broadcast and behind_ms > 0:
                    missed.append((domain, behind_ms))
                    continue
                domain.has_readings |= not entry.broadcast
                self._hold(domain, max(own_ms, self._position_ms(domain)), own_ms, events, False)
                reached += 1
        if missed:
            domain, behind_ms = missed[0]
            whose = "the queries outside partitions" if domain.partition == SHARED else "its partition key"
            rest = "; the app's other queries took it" if reached else ""
            raise Unreadable(f"the reading is late: {behind_ms / 1000:,.3f} s behind the clock of {whose}{rest}")

    def _time_of(self, reading: Event) -> int:
        schema = self._app.inputs[reading[STREAM]]
        if schema.time_column is None:
            return self.log_ms
        try:
            own_ms = instant_ms(reading[VALUES + schema.time_column])
        except Unreadable as error:
            raise Unreadable(f'field "{schema.names[schema.time_column]}": {error}') from None
        age_ms = self.log_ms - own_ms
        if -age_ms > max(AHEAD_MS_MAX, self._rules.lateness_ms):
            raise Unreadable(f"the reading is dated {-age_ms // 1000:,} s in the future; check the device's clock")
        if age_ms > self._rules.backfill_ms + self._rules.lateness_ms:
            limit = f"the backfill limit of {self._rules.backfill_ms // 1000:,} s"
            raise Unreadable(f"the reading is too late: {age_ms // 1000:,} s old, which is past {limit}")
        return own_ms

    def _cross(self, stream: str, events: Sequence[Event], now_ms: int) -> None:
        """Generated code calls this with what a query has inserted. No domain ever refuses it."""
        running = self._running
        assert running is not None
        for entry in self._program.entries[stream].values():
            if entry.partition == running.partition == SHARED:
                self._enter(entry, events, now_ms, None)
                continue
            for keys, run in groupby(events, lambda event: self._keys(entry, event, now_ms)):  # noqa: B023 - used at once
                chunk = list(run)
                for key in keys:
                    domain = self.domains.get(entry.partition, key, self.log_ms)
                    if domain is running:
                        self._hold(domain, now_ms, -NEVER_MS, chunk, self._backfill)
                        continue
                    leads = domain.latest_ms is None or now_ms > domain.latest_ms
                    if leads and not domain.has_readings and not entry.broadcast:
                        self._set_clock(domain, now_ms, running.device)
                        domain.floor_ms = max(domain.floor_ms, now_ms)  # it has waited out the lateness once already
                    self._hold(domain, max(now_ms, self._position_ms(domain)), now_ms, chunk, self._backfill)

    def _keys(self, entry: Entry, event: Event, now_ms: int) -> Iterable[Any]:
        if entry.broadcast:
            return {**self._program.keys[entry.partition], **self.domains.by_partition[entry.partition]}.keys()
        return self._namespace[entry.keys](event, now_ms) if entry.keys else (None,)

    def _position_ms(self, domain: Domain) -> int:
        """The earliest time at which the domain can still take an event."""
        return min(domain.watermark_ms(self.log_ms), domain.next_ms)

    def _set_clock(self, domain: Domain, own_ms: int, device: str | None) -> None:
        """Take the domain's latest event. If only silence has put the clock ahead of it, the domain restarts."""
        lateness_ms, watermark_ms = self._rules.lateness_ms, domain.watermark_ms(self.log_ms)
        fresh = domain.latest_ms is None and not domain.fired
        again = []
        if own_ms < watermark_ms and domain.next_ms > watermark_ms:
            again = self.domains.rewind(domain, self.log_ms)
            if not fresh:
                domain.backfill_until_ms = max(domain.backfill_until_ms, watermark_ms)
            domain.floor_ms = -NEVER_MS if domain.latest_ms is None else domain.latest_ms
        else:
            domain.floor_ms = watermark_ms
        # A device whose clock runs a little fast must not make the others late.
        domain.lag_ms = max(0, self.log_ms - own_ms) + lateness_ms
        domain.latest_ms, domain.device, domain.expires_ms = own_ms, device, self.log_ms + self.domains.idle_ms
        for instances in again:
            instances.create(domain.key, own_ms)

    def _hold(self, domain: Domain, at_ms: int, own_ms: int, events: list[Event], backfill: bool) -> None:
        self.arrivals += 1
        heapq.heappush(domain.waiting, Waiting(at_ms, own_ms, self.arrivals, events, backfill))
        self.domains.index(domain, self.log_ms)

    def _keep_timer(self, timer: tuple[int, int, int, Any]) -> None:
        domain = self.domains.get(domain_of(self._app.queries[timer[1]]), timer[3], self.log_ms)
        heapq.heappush(domain.timers, timer)
        if domain is not self._running:
            self.domains.index(domain, self.log_ms)

    # Out of them

    def _step(self, domain: Domain) -> None:
        """Run the domain's next event, or its next timers, which go first."""
        outputs, now_ms = self._namespace["outputs"], domain.next_ms
        before = len(outputs)
        self._running, self._backfill = domain, now_ms < domain.backfill_until_ms
        self._timers.grace_ms = self.grace_ms - domain.lag_ms
        if domain.timers[0][0] == now_ms:
            timer = heapq.heappop(domain.timers)
            domain.fired[timer[1]] = now_ms
            self._timers.run(timer)
        else:
            waiting = heapq.heappop(domain.waiting)
            self._backfill |= waiting.backfill
            entry = self._program.entries[waiting.events[0][STREAM]][domain.partition]
            self._enter(entry, waiting.events, now_ms, domain.key)
        if self._backfill:
            outputs[before:] = map(Backfill, outputs[before:])
        self._running = None
        self.domains.note_work(domain, self.log_ms)
        self.domains.index(domain, self.log_ms)

    def _enter(self, entry: Entry, events: Sequence[Event], now_ms: int, key: Any) -> None:
        enter = self._namespace[entry.function]
        for argument in (events,) if entry.chunked else events:
            enter(argument, now_ms, key)
