"""Writes the code that reads the events which a match holds."""

from collections.abc import Container
from dataclasses import dataclass

from cepaas.engine import evidence
from cepaas.engine.code import Code
from cepaas.engine.patterns.pools import Pool, event_at, event_in_run
from cepaas.language import limits
from cepaas.language.plan import Step


@dataclass(frozen=True, slots=True)
class Slots:
    code: Code
    steps: tuple[Step, ...]
    pools: list[Pool]
    raw_streams: Container[str]

    def captured(self, match: str, reader: int, number: int, index: int) -> tuple[str, bool]:
        """Code for a captured event as the step `reader` sees it, and whether there is sure to be one."""
        pool = self.pools[number]
        capture, slot = pool.capture, f"{match}[{pool.slot}]"
        passed = pool.step < reader and self.steps[pool.step].operator != "or"
        sure = passed and -capture.minimum <= index < capture.minimum
        if not capture.count:
            return (slot, sure) if index in (0, -1) else ("None", False)
        if pool.run and reader < len(self.steps):
            arguments = f"s[{pool.run.events}], {slot}, {capture.maximum}, {index}"
            return f"{self.code.helper(event_in_run)}({arguments})", sure
        return (f"{slot}[{index}]" if sure else f"{self.code.helper(event_at)}({slot}, {index})"), sure

    def collected(self, number: int) -> str:
        """Code for the events of a count in a complete match, as far as an index could reach."""
        return f"(m[{self.pools[number].slot}] or ())[:{limits.PATTERN_INDEX_MAX}]"

    def evidence(self) -> str:
        parts = []
        for pool in self.pools:
            capture, events = pool.capture, f"m[{pool.slot}]"
            if capture.absent:
                continue
            if not capture.count:
                events = (
                    f"([{events}] if {events} else ())" if self.steps[pool.step].operator == "or" else f"[{events}]"
                )
            elif not capture.minimum:
                events = f"({events} or ())"
            if capture.count and not (pool.run and pool.run.kept == evidence.END):
                events = f"{self.code.helper(evidence.ends)}({events})"
            if capture.stream.name not in self.raw_streams:
                events = f"{self.code.helper(evidence.behind)}({events})"
            parts.append(events[1:-1] if events.startswith("[") else f"*{events}")
        return f"[{', '.join(parts)}]"
