"""Sources that read no events of their own: triggers, and fault streams."""

from typing import Any

from cepaas.engine.code import Code
from cepaas.engine.events import NEVER_MS, ORIGIN, TS
from cepaas.engine.selection import Selector
from cepaas.engine.snapshots import EventReader, EventWriter
from cepaas.engine.state import Arrival, Instances, State
from cepaas.engine.values import Values
from cepaas.language import cron
from cepaas.language.plan import Trigger


class TriggerGenerator:
    def __init__(self, code: Code, trigger: Trigger, instances: Instances, selector: Selector) -> None:
        self._trigger = trigger
        self._due = instances.cell("None")
        instances.add_part("trigger", self)
        due, name = f"s[{self._due}]", code.bind(self, "trigger")
        with code.function("trigger", "s", "now", "key") as function, code.when(f"{due} == now"):
            timer = instances.timer(function)
            code.line(f"{due} = {name}.after(now)")
            instances.schedule(timer, due)
            selector.match(Values(code, ts="now"), "()")
        with code.function("begin", "s", "now", "key") as instances.on_create:
            code.line(f"{due} = now" if trigger == Trigger() else f"{due} = {name}.after(now)")
            instances.schedule(timer, due)

    def after(self, now_ms: int) -> int:
        if self._trigger.period_ms:
            return now_ms + self._trigger.period_ms
        return (self._trigger.cron and cron.next_ms(self._trigger.cron, now_ms)) or NEVER_MS

    def sweep(self, state: State, now_ms: int) -> int:
        return 0

    def dump(self, state: State, events: EventWriter) -> Any:
        return state[self._due]

    def load(self, state: State, saved: Any, events: EventReader) -> None:
        state[self._due] = saved


def receive_faults(selector: Selector, raw: bool, arrival: Arrival) -> None:
    """The faults since `faults_before` are this event's. They go to its fault stream, and not to the dead letters."""
    code = arrival.code
    with code.when("len(faults) > faults_before"):
        code.line("reasons = faults[faults_before:]", "del faults[faults_before:]")
        with code.block("for reason in reasons"):
            code.line(f"cause = {'rows[-1]' if arrival.chunked else 'e'}", "x = (*cause, reason)")
            selector.match(Values(code, "x", f"x[{TS}]", arrival.now), "(cause,)" if raw else f"cause[{ORIGIN}]")
