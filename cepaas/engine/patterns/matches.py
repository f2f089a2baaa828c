"""The upkeep of a pattern's partial matches: sweeping, saving and loading. None of it is on an event's path."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

from cepaas.engine.code import Code
from cepaas.engine.events import NEVER_MS
from cepaas.engine.patterns.pools import DEADLINE, SLOTS, STEP, Match, Pool, closed
from cepaas.engine.patterns.silences import Silences, is_waiting
from cepaas.engine.snapshots import EventReader, EventWriter
from cepaas.engine.state import State


@dataclass(frozen=True, slots=True)
class Matches:
    code: Code
    pools: list[Pool]
    lead: int | None  # cell
    clock: int | None  # cell
    silences: Silences | None
    begin: str  # the generated function that starts an attempt
    enlisters: list[str]  # for each pool, the generated function that lists a match there

    @property
    def _begins_with_wait(self) -> bool:
        """Then it matters when an attempt starts, and a timer sees to that."""
        return self.silences is not None and self.silences.instances.eager

    def excuse(self, state: State, start_ms: int, end_ms: int) -> None:
        for pool in self.pools:
            if self.silences and pool.waits is not None:
                self.silences.excuse(state, pool, start_ms, end_ms)

    def sweep(self, state: State, now_ms: int) -> int:
        if self.clock is not None:
            now_ms = state[self.clock]
        if self.lead is not None and now_ms > state[self.lead][DEADLINE] and not self._begins_with_wait:
            self.code.namespace[self.begin](state, now_ms, None)
        for pool in self.pools:
            _drop_stale(state, pool, now_ms)
        matches = self._all(state)
        held = len(matches) + sum(_trim_run(state, pool, matches) for pool in self.pools)
        held += sum(len(slot) for match in matches for slot in match[SLOTS:] if type(slot) is list)
        untouched = held == 1 and matches[0][STEP] == 0 and all(slot is None for slot in matches[0][SLOTS:])
        return 0 if untouched and self.clock is None else max(held, 1)  # even "it is over" has to be remembered

    def dump(self, state: State, events: EventWriter) -> Any:
        """A slot is an event, a list of events, or {"from": n} while it collects the run from its n-th event on.

        An absent capture's slot is as `silences` describes.
        """

        def slot(pool: Pool, value: Any) -> Any:
            if pool.capture.absent or value is None:
                return value
            if type(value) is int:
                return {"from": value}
            return events.many(value) if type(value) is list else events.one(value)

        matches = self._all(state)
        numbers = {id(match): number for number, match in enumerate(matches)}
        return {
            "matches": [
                [None if deadline == NEVER_MS else deadline, step, *map(slot, self.pools, slots)]
                for deadline, step, *slots in matches
            ],
            "waiting": [[numbers[id(match)] for match in _listed(state, pool)] for pool in self.pools],
            "runs": [events.many(state[pool.run.events]) if pool.run else [] for pool in self.pools],
            "waits": [[numbers[id(match)] for match in _waits(state, pool)] for pool in self.pools],
            "armed_ms": state[self.silences.armed] if self.silences else None,
            "lead": None if self.lead is None else numbers[id(state[self.lead])],
            "clock_ms": None if self.clock is None else state[self.clock],
        }

    def load(self, state: State, saved: Any, events: EventReader) -> None:
        def slot(pool: Pool, value: Any) -> Any:
            if pool.capture.absent or value is None:
                return value
            if type(value) is dict:
                return value["from"]
            return events.many(value) if type(value) is list else events.one(value)

        matches = [
            [NEVER_MS if deadline is None else deadline, step, *map(slot, self.pools, slots)]
            for deadline, step, *slots in saved["matches"]
        ]
        for pool, run, waiting, enlister in zip(
            self.pools, saved["runs"], saved["waiting"], self.enlisters, strict=True
        ):
            state[pool.waiting].clear()
            if pool.run:
                state[pool.run.events] = events.many(run)
            enlist = self.code.namespace[enlister]
            for match in map(matches.__getitem__, waiting):
                if pool.run and match[pool.slot] is not None:
                    state[pool.run.counting].append(match)
                else:
                    enlist(state, match)
        for pool, waits in zip(self.pools, saved["waits"], strict=True):
            if pool.waits is not None:
                state[pool.waits] = deque(map(matches.__getitem__, waits))
        if self.silences:
            state[self.silences.armed] = saved["armed_ms"]
        if self.lead is not None:
            state[self.lead] = matches[saved["lead"]]
        if self.clock is not None and saved["clock_ms"] is not None:
            state[self.clock] = saved["clock_ms"]

    def _all(self, state: State) -> list[Match]:
        found = {id(match): match for pool in self.pools for match in chain(_listed(state, pool), _waits(state, pool))}
        if self.lead is not None:
            found[id(state[self.lead])] = state[self.lead]
        return list(found.values())


def _listed(state: State, pool: Pool) -> Iterable[Match]:
    if pool.match_key:
        return chain.from_iterable(state[pool.waiting].values())
    return chain(state[pool.run.counting] if pool.run else (), state[pool.waiting])


def _waits(state: State, pool: Pool) -> Iterable[Match]:
    return () if pool.waits is None else state[pool.waits]  # type: ignore[no-any-return]


def _drop_stale(state: State, pool: Pool, now_ms: int) -> None:
    def live(matches: Iterable[Match]) -> list[Match]:
        return [match for match in matches if match[STEP] <= pool.step and now_ms <= match[DEADLINE]]

    if pool.match_key:
        state[pool.waiting] = {key: kept for key, bucket in state[pool.waiting].items() if (kept := live(bucket))}
    elif state[pool.waiting]:
        state[pool.waiting] = live(state[pool.waiting])
    if pool.run and (counting := state[pool.run.counting]):
        state[pool.run.counting] = deque(live(counting))
    if pool.waits is not None:
        state[pool.waits] = deque(match for match in state[pool.waits] if is_waiting(match, pool, now_ms))


def _trim_run(state: State, pool: Pool, matches: list[Match]) -> int:
    """Close the matches that are full, drop the events from before the others joined, and count the rest."""
    if pool.run is None:
        return 0
    run, slot, maximum = state[pool.run.events], pool.slot, pool.capture.maximum
    collecting = []
    for match in matches:
        if type(match[slot]) is int:
            if maximum is not None and match[slot] + maximum <= len(run):
                match[slot] = closed(run, match[slot], maximum, pool.run.kept)
            else:
                collecting.append(match)
    unused = min((match[slot] for match in collecting), default=len(run))
    del run[:unused]
    state[pool.run.busy_at] = 0
    for match in collecting:
        match[slot] -= unused
    return len(run)
