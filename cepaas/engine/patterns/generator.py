"""Writes the code that moves partial matches through a pattern. In that code the match in hand is `m`."""

from collections.abc import Container
from contextlib import nullcontext
from functools import partial

from cepaas.engine import evidence
from cepaas.engine.code import Code
from cepaas.engine.events import NEVER_MS, TS
from cepaas.engine.patterns.matches import Matches
from cepaas.engine.patterns.pools import DEADLINE, SLOTS, STEP, Pool, closed, event_at, event_in_run, plan_pools
from cepaas.engine.patterns.silences import Silences
from cepaas.engine.selection import Selector
from cepaas.engine.state import Arrival, Instances
from cepaas.engine.values import Values
from cepaas.language.plan import Pattern, Selection

_UNREACHED = 2**30 - 1  # longer than any run, and the largest integer that Python compares by its fast path


class PatternGenerator:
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
        self._raw_streams = raw_streams
        self._pools = plan_pools(code, pattern, selection, instances)
        self._now = "now"
        self._postponed: set[int] = set()  # the `every` groups whose new attempts wait until the event has passed

        timed = pattern.within_ms is not None
        self._clock = instances.cell(str(-NEVER_MS)) if timed and not punctual else None
        self._ts = f"e[{TS}]" if self._clock is None else f"s[{self._clock}]"
        # Attempts inside a leading `every` never overlap. The one there now is replaced if it runs out of time.
        leads = timed and any(step.repeats_from == 0 for step in pattern.steps)
        self._lead = instances.cell("None") if leads else None

        waits = [pool for pool in self._pools if pool.waits is not None]
        self._silences = Silences(instances, instances.cell("None")) if waits else None
        self._silences_name = code.bind(self._silences, "silences")
        instances.eager = any(pool.step in self._entry(0) for pool in waits)

        with code.function("begin", "s", "now", "key") as instances.on_create:
            self._new_attempt("m", 0)
            self._enlist_from("m", 0)
        enlisters = []
        for pool in self._pools:
            with code.function("enlist", "s", "m") as name:
                self._enlist("m", pool)
            enlisters.append(name)
        matches = Matches(code, self._pools, self._lead, self._clock, self._silences, instances.on_create, enlisters)
        instances.parts["pattern"] = matches
        if waits:
            instances.on_outage = matches.excuse
            self._write_timer(waits)
        instances.lifetime_ms = pattern.within_ms if punctual else None

    def receive(self, arrival: Arrival) -> None:
        code, self._now = self._code, arrival.now
        pools = sorted(
            (pool for pool in self._pools if pool.capture.stream.name == arrival.stream), key=lambda p: -p.step
        )
        last_met = self._postpone(pools)
        with code.block("for e in rows") if arrival.chunked else nullcontext():
            if self._clock is not None:
                with arrival.instance(self._instances):
                    code.line(f"s[{self._clock}] = max(s[{self._clock}], e[{TS}])")
            code.line(*(f"attempts{first} = []" for first in last_met))
            for pool in pools:
                with code.when(arrival.values.test(pool.own_condition)), arrival.instance(self._instances):
                    self._visit(pool)
                for first in (first for first, last in last_met.items() if last is pool):
                    with code.block(f"for m in attempts{first}"):
                        self._enlist_from("m", first)

    def _postpone(self, pools: list[Pool]) -> dict[int, Pool]:
        """A new attempt begins with the next event. Find those that this one could still meet, and the last pool
        in which it could."""
        last_met = {}
        for end, step in enumerate(self._steps):
            if (first := step.repeats_from) is not None:
                entry = [pool for pool in pools if pool.step in self._entry(first)]
                alone = first == 0 and len(entry) == 1 and entry[0].step == end  # no other match is in that pool
                if entry and not alone:
                    last_met[first] = entry[-1]
        self._postponed = set(last_met)
        return last_met

    def _entry(self, first: int) -> range:
        """The steps at which a match that reaches `first` is eligible: optional ones, and the next after them."""
        last = next(
            (step for step in range(first, len(self._steps)) if not self._steps[step].optional), len(self._steps)
        )
        return range(first, last + 1)

    def _may_have_no_event(self, before: int) -> bool:
        return all(step.optional or any(side.absent for side in step.captures) for step in self._steps[:before])

    # An event meets the matches that wait in a pool

    def _visit(self, pool: Pool) -> None:
        code = self._code
        if pool.step in self._entry(0) and not self._instances.eager:
            self._replace_overdue_lead(self._ts)
        if pool.run:
            self._extend_run(pool)
        elif pool.event_key:
            guards: list[str] = []
            key = self._values(pool).key(pool.event_key, guards)
            with code.when(*guards, f"(waiting := s[{pool.waiting}].pop(bucket := {key}, None))"):
                code.line("kept = []")
                self._scan(pool)
                with code.when("kept"):
                    code.line(f"s[{pool.waiting}][bucket] = kept")
        else:
            with code.when(f"(waiting := s[{pool.waiting}])"):
                code.line(f"s[{pool.waiting}] = kept = []")
                self._scan(pool)

    def _replace_overdue_lead(self, ts: str) -> None:
        if self._lead is not None:
            with self._code.when(f"{ts} > s[{self._lead}][{DEADLINE}]"):
                self._code.line(f"{self._instances.on_create}(s, {self._now}, {self._instances.key})")

    def _scan(self, pool: Pool) -> None:
        code, capture = self._code, pool.capture
        slot = f"m[{pool.slot}]"
        with code.block("for m in waiting"), code.when(*self._live(pool)):
            if pool.pair_condition:
                with code.when(f"not {self._values(pool).test(pool.pair_condition)}"):
                    code.line("kept.append(m)", "continue")
            if capture.count:
                with code.when(f"{slot} is None"):
                    self._enter(pool)
                    code.line(f"{slot} = []")
                code.line(f"{slot}.append(e)")
                with code.when(None if capture.maximum is None else f"len({slot}) < {capture.maximum}"):
                    code.line("kept.append(m)")
                if capture.minimum:
                    with code.when(f"len({slot}) == {capture.minimum}"):
                        self._complete(pool)
            elif capture.absent:
                self._break_silence(pool)
            else:
                code.line(f"{slot} = e")
                self._satisfy(pool, f"e[{TS}]")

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

    def _extend_run(self, pool: Pool) -> None:
        assert pool.run is not None
        code, minimum, busy_at = self._code, pool.capture.minimum, f"s[{pool.run.busy_at}]"
        code.line(f"run = s[{pool.run.events}]", "run.append(e)")
        with code.when(f"len(run) >= {busy_at}"):
            code.line(f"counting = s[{pool.run.counting}]")
            with code.when(f"(waiting := s[{pool.waiting}])"):
                with code.block("for m in waiting"), code.when(*self._live(pool)):
                    self._enter(pool)
                    code.line(f"m[{pool.slot}] = len(run) - 1", *(["counting.append(m)"] if minimum else []))
                code.line("waiting.clear()")
            if not minimum:
                code.line(f"{busy_at} = {_UNREACHED}")
                return
            next_complete = f"counting[0][{pool.slot}] + {minimum}"
            with code.block(f"while counting and {next_complete} == len(run)"):
                code.line("m = counting.popleft()")
                with code.when(*self._live(pool)):
                    self._complete(pool)
            code.line(f"{busy_at} = 0 if waiting else {next_complete} if counting else {_UNREACHED}")

    def _break_silence(self, pool: Pool) -> None:
        """The event that must not come has come."""
        code, step, slot = self._code, self._steps[pool.step], f"m[{pool.slot}]"
        with code.when(f"{slot} is not True"):
            if pool.step == 0 and pool.waits is not None:
                self._start_wait("m", pool)
                code.line("kept.append(m)")
                return
            code.line(f"{slot} = False")
            others = [other for other in step.captures if other is not pool.capture and step.operator == "or"]
            with code.when(*(f"m[{SLOTS + other.number}] is False" for other in others)):
                code.line(f"m[{STEP}] = {len(self._steps)}")
                # Inside an `every` another attempt follows, unless this step begins it: then the repetition is over.
                first = next(
                    (later.repeats_from for later in self._steps[pool.step :] if later.repeats_from is not None), None
                )
                if first is not None and first < pool.step:
                    self._repeat(first)

    def _start_wait(self, match: str, pool: Pool) -> None:
        arguments = f"s, {self._code.bind(pool, 'pool')}, {match}, {self._now}, {self._instances.key}"
        self._code.line(f"{self._silences_name}.start({arguments})")

    def _write_timer(self, waits: list[Pool]) -> None:
        assert self._silences is not None
        code, armed = self._code, f"s[{self._silences.armed}]"
        with code.function("end_silences", "s", "now", "key") as self._instances.on_timer, code.when(f"{armed} == now"):
            code.line(f"{armed} = None")
            if self._instances.eager:
                self._replace_overdue_lead("now")
            for pool in sorted(waits, key=lambda pool: -pool.step):
                with code.block(f"while m := {self._silences_name}.next_ended(s, {code.bind(pool, 'pool')}, now, key)"):
                    self._satisfy(pool, "now")
            self._watch_lead()

    def _watch_lead(self) -> None:
        """An attempt that begins with a wait must begin on time, so it cannot be replaced lazily."""
        if self._lead is not None and self._instances.eager:
            due = f"max(s[{self._lead}][{DEADLINE}] + 1, {self._now})"
            self._code.line(f"{self._silences_name}.arm(s, {due}, {self._instances.key})")

    def _live(self, pool: Pool) -> list[str]:
        conditions = [f"{self._ts} <= m[{DEADLINE}]"] if self._within_ms is not None else []
        if pool.capture.count or pool.capture.absent or self._steps[pool.step].operator:  # else this is the only way on
            conditions.append(f"m[{STEP}] <= {pool.step}")
        return conditions

    # A match moves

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
            slot, arguments = f"m[{pool.slot}]", f"{pool.capture.maximum}, {pool.run.kept}"
            with self._code.when(f"type({slot}) is int"):
                self._code.line(f"{slot} = {self._code.helper(closed)}(s[{pool.run.events}], {slot}, {arguments})")

    def _complete(self, pool: Pool, ts: str = f"e[{TS}]") -> None:
        following = self._entry(pool.step + 1)
        for step in self._steps[pool.step : following[-1]]:
            if step.repeats_from is not None:
                self._repeat(step.repeats_from)
        if following[-1] < len(self._steps):
            self._enlist_from("m", pool.step + 1)
            return
        self._code.line(f"m[{STEP}] = {len(self._steps)}")
        self._close(pool)
        values = Values(self._code, ts=ts, now=self._now, captured=partial(self._captured, "m", len(self._steps)))
        self._selector.match(values, self._evidence())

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
        guards: list[str] = []  # a null equals nothing, so such a match need not wait
        key = self._values(pool, match).key(pool.match_key, guards)
        with self._code.when(*guards):
            self._code.line(f"s[{pool.waiting}].setdefault({key}, []).append({match})")

    # Reading a match

    def _values(self, pool: Pool, match: str = "m") -> Values:
        return Values(self._code, now=self._now, captured=partial(self._captured, match, pool.step))

    def _captured(self, match: str, reader: int, number: int, index: int) -> tuple[str, bool]:
        """Code for a captured event as the step `reader` sees it, and whether there is sure to be one."""
        pool = self._pools[number]
        capture, slot = pool.capture, f"{match}[{pool.slot}]"
        passed = pool.step < reader and self._steps[pool.step].operator != "or"
        sure = passed and -capture.minimum <= index < capture.minimum
        if not capture.count:
            return (slot, sure) if index in (0, -1) else ("None", False)
        if pool.run and reader < len(self._steps):
            arguments = f"s[{pool.run.events}], {slot}, {capture.maximum}, {index}"
            return f"{self._code.helper(event_in_run)}({arguments})", sure
        return (f"{slot}[{index}]" if sure else f"{self._code.helper(event_at)}({slot}, {index})"), sure

    def _evidence(self) -> str:
        parts = []
        for pool in self._pools:
            capture, events = pool.capture, f"m[{pool.slot}]"
            if capture.absent:
                continue
            if not capture.count:
                events = (
                    f"([{events}] if {events} else ())" if self._steps[pool.step].operator == "or" else f"[{events}]"
                )
            elif not capture.minimum:
                events = f"({events} or ())"
            if capture.count and not pool.run:
                events = f"{self._code.helper(evidence.ends)}({events})"
            if capture.stream.name not in self._raw_streams:
                events = f"{self._code.helper(evidence.behind)}({events})"
            parts.append(events[1:-1] if events.startswith("[") else f"*{events}")
        return f"[{', '.join(parts)}]"
