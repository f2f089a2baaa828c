"""Writes the code of a sequence: a pattern in which a match must take every event, or die.

A step holds one match, listed in the pool of its first capture. An event empties every step and offers itself to
their matches, last step first. Those that take it are listed again, so the one furthest along finds its place free.
"""

from contextlib import nullcontext

from cepaas.engine.events import NEVER_MS, TS
from cepaas.engine.patterns.generator import PatternGenerator
from cepaas.engine.patterns.pools import DEADLINE, STEP, Pool
from cepaas.engine.state import Arrival


class SequenceGenerator(PatternGenerator):
    def receive(self, arrival: Arrival) -> None:
        code, self._now = self._code, arrival.now
        with code.block("for e in rows") if arrival.chunked else nullcontext(), arrival.instance(self._instances):
            if self._clock is not None:
                code.line(f"s[{self._clock}] = max(s[{self._clock}], e[{TS}])")
            self._replace_overdue_lead(self._ts)
            for step in reversed(range(len(self._steps))):
                self._offer(step, arrival.stream)
            if self._steps[0].repeats_from is not None:
                with code.when(f"not {self._place(0)}"):
                    self._new_attempt("m", 0)
                    self._enlist_from("m", 0)

    def _offer(self, step: int, stream: str) -> None:
        code, place = self._code, self._place(step)
        pools = [pool for pool in self._pools if pool.step == step and pool.capture.stream.name == stream]
        with code.when(place):
            code.line(f"m = {place}.pop()")
            if self._within_ms is not None:
                with code.when(f"{self._ts} > m[{DEADLINE}]"):
                    code.line(f"{self._tally_name}.drop(m, {step}, {self._ts})")
            for pool in pools:
                free = [f"m[{pool.slot}] is None"] if self._steps[step].operator else []
                with code.when(*self._live(pool), *free), code.when(self._values(pool).test(pool.capture.condition)):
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
            return
        code.line(f"{slot} = e")
        self._satisfy(pool, f"e[{TS}]")
        if self._steps[pool.step].operator == "and":  # it stays while it lacks the other side, which may be this event
            code.line(f"{self._place(pool.step)} = [m] if m[{STEP}] == {pool.step} else []")

    def _place(self, step: int) -> str:
        return f"s[{next(pool.waiting for pool in self._pools if pool.step == step)}]"

    def _repeat(self, first: int) -> None:
        """A new attempt begins when the first step is free, not when it completes."""

    def _begin(self) -> None:
        """Either nothing has happened yet, or the youngest match is overdue, and so all are."""
        for step in range(len(self._steps)):
            with self._code.when(self._place(step)):
                self._code.line(f"{self._tally_name}.drop({self._place(step)}.pop(), {step}, {NEVER_MS})")
        super()._begin()

    def _enlist_from(self, match: str, first: int) -> None:
        for step in self._entry(first):
            with self._code.when(f"not {self._place(step)}"):
                self._code.line(f"{self._place(step)}.append({match})")
