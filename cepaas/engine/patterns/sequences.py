"""Writes the code of a sequence: a pattern in which a match must take every event, or die.

A step holds one match, listed in the pool of its first capture. An event empties every step and offers itself to
their matches, last step first. Those that take it are listed again, so the one furthest along finds its place free.

Two kinds of step are different. An `and` has a second place, its other pool, for the match that has one side. And a
step with `not` has nothing to take while it waits: its match lets events pass, and gives way to a newer one.
"""

from contextlib import nullcontext

from cepaas.engine.events import TS
from cepaas.engine.patterns.generator import PatternGenerator
from cepaas.engine.patterns.pools import DEADLINE, STEP, Pool
from cepaas.engine.state import Arrival


class SequenceGenerator(PatternGenerator):
    def write_upkeep(self) -> None:
        code = self._code
        with code.function("vacate", "s", "ts") as self._vacate:  # the places of matches that are overdue or gone
            for pool in self._pools:
                self._vacate_one(f"s[{pool.waiting}]", pool.step, "ts")
        super().write_upkeep()

    def receive(self, arrival: Arrival) -> None:
        code, self._now = self._code, arrival.now
        with code.block("for e in rows") if arrival.chunked else nullcontext(), arrival.instance(self._instances):
            if self._clock is not None:
                code.line(f"s[{self._clock}] = max(s[{self._clock}], e[{TS}])")
            self._replace_overdue_lead(self._ts)
            if self._repeats and (self._within_ms is not None or self._silences):
                self._take_over()
            for step in reversed(range(len(self._steps))):
                self._reach(step, arrival.stream)
            self._renew()

    # An event

    def _reach(self, step: int, stream: str) -> None:
        code, place, sides = self._code, self._place(step), self._sides(step)
        if self._is_silent(step):
            with code.when(place):
                self._offer(place, step, stream)
                self._keep_waiting(step, stream)
        elif self._steps[step].operator == "and":
            half, (left, right) = f"s[{sides[1].waiting}]", (f"m[{side.slot}]" for side in sides)
            code.line("m = None")
            with code.when(half):
                self._offer(half, step, stream)
            # As under any `every`, the event that completes the first step does not also begin the next attempt.
            with code.when(place, f"not (m and {left} and {right})" if step == 0 else None):
                self._offer(place, step, stream)
                with code.when(f"m[{STEP}] == {step}", f"({left} or {right})"):
                    code.line(f"{half}.append(m)")
        else:
            if step == 0 and self._repeats and self._steps[0].optional:
                # A later step took the event, which may begin a match too.
                with code.when(place, f"{place}[0][{STEP}]"):
                    self._new_attempt(f"{place}[0]", 0)
            with code.when(place):
                self._offer(place, step, stream)

    def _offer(self, place: str, step: int, stream: str) -> None:
        code = self._code
        code.line(f"m = {place}.pop()")
        if self._within_ms is not None:
            with code.when(f"{self._ts} > m[{DEADLINE}]"):
                code.line(f"{self._tally_name}.drop(m, {step}, {self._ts})")
        for pool in (pool for pool in self._readers(stream) if pool.step == step):
            free = f"m[{pool.slot}] is None" if self._steps[step].operator else None
            if pool.capture.absent:
                free = f"type(m[{pool.slot}]) is not bool"
            with code.when(*self._live(pool), free), code.when(self._values(pool).test(pool.capture.condition)):
                self._take(pool)

    def _take(self, pool: Pool) -> None:
        code, capture, slot = self._code, pool.capture, f"m[{pool.slot}]"
        if capture.count:
            with code.when(f"{slot} is None"):
                self._enter(pool)
                code.line(f"{slot} = []")
            code.line(f"{slot}.append(e)")
            with code.when(f"len({slot}) >= {capture.minimum}"):
                self._complete(pool)
            room = [] if capture.maximum is None else [f"len({slot}) < {capture.maximum}"]
            with code.when(f"m[{STEP}] == {pool.step}", *room):
                code.line(f"{self._place(pool.step)}.append(m)")
        elif not capture.absent:
            code.line(f"{slot} = e")
            self._satisfy(pool, f"e[{TS}]")
        elif pool.step == 0 and pool.waits is not None and self._repeats:
            self._start_wait("m", pool)
        else:
            self._cancel(pool)

    def _keep_waiting(self, step: int, stream: str) -> None:
        """While a wait runs, any event may pass. Without one, only those that a `not` has looked at and allowed."""
        absent = [pool for pool in self._sides(step) if pool.capture.absent]
        waits = [f"type(m[{pool.slot}]) is int" for pool in absent if pool.waits is not None]
        if waits or absent[0].capture.stream.name == stream:
            with self._code.when(f"m[{STEP}] <= {step}", f"({' or '.join(waits)})" if waits else None):
                self._code.line(f"{self._place(step)}.append(m)")

    def _take_over(self) -> None:
        """Past leading optional steps, fill the places that time has freed since the last event.

        They go to an attempt without events or, failing that, to the match in the step before.
        """
        code, first = self._code, self._place(0)
        for step in self._entry(0)[1:]:
            self._vacate_one(place := self._place(step), step, self._ts)
            with code.when(f"not {place}"):
                untouched = f"{first}[0][{self._pools[0].slot}] is None"
                code.line(f"{place}.append({first}[0] if {untouched} else {self._place(step - 1)}[0])")

    def _vacate_one(self, place: str, step: int, ts: str) -> None:
        with self._code.when(place, f"((m := {place}[0])[{STEP}] > {step} or {ts} > m[{DEADLINE}])"):
            self._code.line(f"{self._tally_name}.drop({place}.pop(), {step}, {ts})")

    # Places

    @property
    def _repeats(self) -> bool:
        return self._steps[0].repeats_from is not None

    def _sides(self, step: int) -> list[Pool]:
        return [pool for pool in self._pools if pool.step == step]

    def _place(self, step: int) -> str:
        return f"s[{self._sides(step)[0].waiting}]"

    def _is_silent(self, step: int) -> bool:
        return any(capture.absent for capture in self._steps[step].captures)

    def _repeat(self, first: int) -> None:
        """A new attempt begins when the first step is free, not when it completes: see `_renew`."""

    def _renew(self) -> None:
        if self._repeats:
            with self._code.when(f"not {self._place(0)}"):
                super()._begin()

    def _begin(self) -> None:
        """Either nothing has happened yet, or the match in the first step is overdue."""
        if self._lead is not None:
            with self._code.when(lead := f"s[{self._lead}]"):
                self._code.line(f"{self._vacate}(s, {lead}[{DEADLINE}] + 1)")
        super()._begin()

    def _end_waits(self, waits: list[Pool]) -> None:
        vacate = f"{self._vacate}(s, {'now' if self._clock is None else self._ts})"
        for pool in waits:
            self._code.line(vacate)
            super()._end_waits([pool])
        self._code.line(vacate)
        self._renew()

    def _enlist_from(self, match: str, first: int) -> None:
        code = self._code
        for step in self._entry(first):
            if not self._is_silent(step):
                with code.when(f"not {self._place(step)}"):
                    code.line(f"{self._place(step)}.append({match})")
                continue
            code.line(f"{self._place(step)} = [{match}]")
            for pool in self._sides(step):
                if pool.waits is not None:
                    code.line(f"s[{pool.waits}].clear()", f"{match}[{pool.slot}] = None")
                    self._start_wait(match, pool)
