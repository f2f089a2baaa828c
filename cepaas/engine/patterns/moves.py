"""Writes the code for what can happen to one partial match, `m`: it enters a step, completes it, or is cancelled."""

from collections.abc import Container
from functools import partial

from cepaas.engine.code import Code
from cepaas.engine.events import NEVER_MS, TS
from cepaas.engine.patterns.openings import Opening
from cepaas.engine.patterns.pools import DEADLINE, SLOTS, STEP, Pool, closed, plan_pools
from cepaas.engine.patterns.silences import Silences
from cepaas.engine.patterns.slots import Slots
from cepaas.engine.patterns.tally import Tally
from cepaas.engine.selection import Selector
from cepaas.engine.state import Instances
from cepaas.engine.values import Values
from cepaas.language.plan import Pattern, Selection


class Moves:
    def __init__(
        self,
        code: Code,
        pattern: Pattern,
        selection: Selection,
        instances: Instances,
        selector: Selector,
        raw_streams: Container[str],
        punctual: bool,
    ) -> None:
        """`punctual` says that every event arrives at the time that it carries, so the app's clock can expire matches.

        Otherwise an instance has a clock of its own: the latest time that its events have carried.
        """
        self._code = code
        self._steps = pattern.steps
        self._within_ms = pattern.within_ms
        self._instances = instances
        self._selector = selector
        self._pools = plan_pools(code, pattern, selection, instances)
        self._slots = Slots(code, pattern.steps, self._pools, raw_streams)
        self._tally = Tally(pattern.steps)
        self._tally_name = code.bind(self._tally, "tally")
        self._now = "now"
        self._postponed: set[int] = set()  # the `every` groups whose new attempts wait until the event has passed

        timed = pattern.within_ms is not None
        self._clock = instances.cell(str(-NEVER_MS)) if timed and not punctual else None
        self._ts = f"e[{TS}]" if self._clock is None else f"s[{self._clock}]"
        # Attempts inside a leading `every` never overlap. The one there now is replaced if it runs out of time.
        first = self._pools[0]
        leads = timed and not first.opens and any(step.repeats_from == 0 for step in pattern.steps)
        self._lead = instances.cell("None") if leads else None
        self._opening = None
        if first.opens and first.run:
            self._opening = Opening(first.run, first.capture.minimum, pattern.within_ms, self._tally)

        waits = [pool for pool in self._pools if pool.waits is not None]
        self._silences = Silences(instances, instances.cell("None")) if waits else None
        self._silences_name = code.bind(self._silences, "silences")
        self._begins_with_wait = any(pool.step in self._entry(0) for pool in waits)
        instances.eager |= self._begins_with_wait
        if punctual and timed:
            instances.lifetime_ms = pattern.within_ms

    def _entry(self, first: int) -> range:
        """The steps at which a match that reaches `first` is eligible: optional ones, and the next after them."""
        last = next(
            (step for step in range(first, len(self._steps)) if not self._steps[step].optional), len(self._steps)
        )
        return range(first, last + 1)

    def _may_have_no_event(self, before: int) -> bool:
        return all(step.optional or any(side.absent for side in step.captures) for step in self._steps[:before])

    def _satisfy(self, pool: Pool, ts: str) -> None:
        """One side of a step has its event, or its silence."""
        step = self._steps[pool.step]
        others = [other for other in step.captures if other is not pool.capture and step.operator == "and"]
        needed = [
            f"m[{SLOTS + other.number}]{' is True' * other.absent}"
            for other in others
            if other.silence_ms or not other.absent
        ]
        self._enter(pool, done=not needed)
        with self._code.when(*needed):
            if needed:
                self._code.line(f"m[{STEP}] = {pool.step + 1}")
            self._complete(pool, ts)

    def _break_silence(self, pool: Pool) -> None:
        """The event that must not come has come."""
        with self._code.when(f"m[{pool.slot}] is not True"):
            if pool.step == 0 and pool.waits is not None:
                self._start_wait("m", pool)
                self._code.line("kept.append(m)")
            else:
                self._cancel(pool)

    def _cancel(self, pool: Pool) -> None:
        """An absent side has failed, and with it the match, unless an `or` leaves it another."""
        code, step = self._code, self._steps[pool.step]
        code.line(f"m[{pool.slot}] = False")
        others = [other for other in step.captures if other is not pool.capture and step.operator == "or"]
        with code.when(*(f"m[{SLOTS + other.number}] is False" for other in others)):
            code.line(f"m[{STEP}] = {len(self._steps)}")
            # Inside an `every` another attempt follows, unless this step begins it: then the repetition is over.
            first = next(
                (later.repeats_from for later in self._steps[pool.step :] if later.repeats_from is not None), None
            )
            if first is not None and first < pool.step:
                self._repeat(first)

    def _enter(self, pool: Pool, done: bool = False) -> None:
        """The step takes its first event, so the steps before it stop collecting."""
        code = self._code
        code.line(f"m[{STEP}] = {pool.step + done}")
        if self._within_ms is not None and not pool.capture.absent and self._may_have_no_event(pool.step):
            with code.when(f"m[{DEADLINE}] == {NEVER_MS}"):
                code.line(f"m[{DEADLINE}] = e[{TS}] + {self._within_ms}")
                self._watch_lead()
        for earlier in self._pools:
            if earlier.step < pool.step and pool.step in self._entry(earlier.step + 1):
                self._close(earlier)

    def _close(self, pool: Pool) -> None:
        if pool.run:
            with self._code.when(f"type(start := m[{pool.slot}]) is int"):
                self._code.line(f"m[{pool.slot}] = {self._collected(pool, 'start', pool.capture.maximum)}")

    def _collected(self, pool: Pool, start: str, maximum: int | None) -> str:
        """Code for `closed`, without the call where the events are few."""
        assert pool.run is not None
        run, whole = f"s[{pool.run.events}]", 2 * pool.run.kept
        if maximum is not None and maximum <= whole:
            return f"{run}[{start}:{start} + {maximum}]"
        call = f"{self._code.helper(closed)}({run}, {start}, {maximum}, {pool.run.kept})"
        return f"{run}[{start}:] if len({run}) - {start} <= {whole} else {call}"

    def _complete(self, pool: Pool, ts: str = f"e[{TS}]") -> None:
        following = self._entry(pool.step + 1)
        for step in self._steps[pool.step : following[-1]]:
            if step.repeats_from is not None and not (pool.opens and step.repeats_from == 0):
                self._repeat(step.repeats_from)
        if following[-1] < len(self._steps):
            self._enlist_from("m", pool.step + 1)
            return
        if not pool.run:  # a run has just dropped the match's only listing
            self._code.line(f"m[{STEP}] = {len(self._steps)}")
        elif (minimum := pool.capture.minimum) <= 2 * pool.run.kept:
            self._code.line(f"m[{pool.slot}] = run[-{minimum}:]")
        else:
            self._code.line(f"m[{pool.slot}] = {self._collected(pool, f'm[{pool.slot}]', minimum)}")
        captured = partial(self._slots.captured, "m", len(self._steps))
        values = Values(self._code, ts=ts, now=self._now, captured=captured, collected=self._slots.collected)
        self._selector.match(values, self._slots.evidence())

    def _repeat(self, first: int) -> None:
        self._new_attempt("attempt", first)
        if first in self._postponed:
            self._code.line(f"attempts{first}.append(attempt)")
        else:
            self._enlist_from("attempt", first)

    def _new_attempt(self, match: str, first: int) -> None:
        """It keeps the events of the steps before `first`, and with them their deadline."""
        events = [f"m[{pool.slot}]" for pool in self._pools if pool.step < first and not pool.capture.absent]
        deadline = f"m[{DEADLINE}]" if events else str(NEVER_MS)
        if events and self._may_have_no_event(first):
            deadline = f"{deadline} if {' or '.join(events)} else {NEVER_MS}"
        slots = [f"m[{pool.slot}]" if pool.step < first else "None" for pool in self._pools]
        lead = f"s[{self._lead}] = " if self._lead is not None and first == 0 else ""
        self._code.line(f"{lead}{match} = [{deadline}, {first}, {', '.join(slots)}]")

    def _enlist_from(self, match: str, first: int) -> None:
        for pool in self._pools:
            if pool.step in self._entry(first):
                self._enlist(match, pool)
                if pool.waits is not None:
                    self._start_wait(match, pool)

    def _enlist(self, match: str, pool: Pool) -> None:
        if not pool.match_key:
            self._code.line(f"s[{pool.waiting}].append({match})", *([f"s[{pool.run.busy_at}] = 0"] if pool.run else []))
            return
        guards: list[str] = []
        key = self._values(pool, match).key(pool.match_key, guards)
        # A null equals nothing: no event looks under None, but the match is counted and expires as others do.
        if guards:
            key = f"{key} if {' and '.join(guards)} else None"
        self._code.line(f"s[{pool.waiting}].setdefault({key}, []).append({match})")

    def _start_wait(self, match: str, pool: Pool) -> None:
        arguments = f"s, {self._code.bind(pool, 'pool')}, {match}, {self._now}, {self._instances.key}"
        self._code.line(f"{self._silences_name}.start({arguments})")

    def _watch_lead(self) -> None:
        """An attempt that begins with a wait must begin on time, so it cannot be replaced lazily."""
        if self._lead is not None and self._begins_with_wait:
            due = f"max(s[{self._lead}][{DEADLINE}] + 1, {self._now})"
            self._code.line(f"{self._silences_name}.arm(s, {due}, {self._instances.key})")

    def _values(self, pool: Pool, match: str = "m") -> Values:
        return Values(self._code, now=self._now, captured=partial(self._slots.captured, match, pool.step))
