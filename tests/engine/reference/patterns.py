from dataclasses import dataclass, field
from itertools import count

from tests.engine.reference.values import Row, evaluate


@dataclass(eq=False)
class Attempt:
    captures: list
    born: int  # the event that caused it, which it must not see
    reached: dict = field(default_factory=dict)  # for each step, when
    furthest: int = 0  # earlier steps have stopped collecting
    moved: tuple = (0, 0)  # the last event that it took, and at which step
    start: int | None = None


class Matcher:
    def __init__(self, pattern):
        self.pattern = pattern
        self.attempts = []
        self.order = count()
        self.events = 0
        self.clock = None
        self.lead = self.begin(0)

    def begin(self, step, parent=None):
        kept = [c.number for earlier in self.pattern.steps[:step] for c in earlier.captures]
        captures = [list(parent.captures[c.number]) if c.number in kept else [] for c in self.pattern.captures]
        attempt = Attempt(captures, self.events, furthest=step, start=parent.start if any(captures) else None)
        self.attempts.append(attempt)
        self.reach(attempt, step)
        return attempt

    def receive(self, row, now):
        self.clock = max(self.clock or row.ts, row.ts)
        for attempt in list(self.attempts):
            if (
                None not in (self.pattern.within_ms, attempt.start)
                and self.clock - attempt.start > self.pattern.within_ms
            ):
                self.attempts.remove(attempt)
                if attempt is self.lead and any(step.repeats_from == 0 for step in self.pattern.steps):
                    self.lead = self.begin(0)
        self.events += 1
        for number, step in reversed(list(enumerate(self.pattern.steps))):
            for capture in step.captures:
                waiting = [attempt for attempt in self.attempts if number in attempt.reached]
                for attempt in sorted(waiting, key=lambda attempt: attempt.reached[number]):
                    if self.accepts(attempt, number, capture, row, now) and self.take(attempt, number, capture, row):
                        self.attempts.remove(attempt)
                        events = [event for events in attempt.captures for event in events]
                        yield Row(row.ts, causes=[c for e in events for c in e.causes], captures=attempt.captures)

    def accepts(self, attempt, number, capture, row, now):
        step = self.pattern.steps[number]
        taken = len(attempt.captures[capture.number])
        return (
            capture.stream.name == row.stream
            and attempt.born != self.events
            and (attempt.moved[0] != self.events or attempt.moved[1] == number)
            and attempt.furthest <= number
            and taken != capture.maximum
            and not (step.operator == "or" and any(attempt.captures[side.number] for side in step.captures))
            and evaluate(capture.condition, Row(row.ts, row.values, captures=attempt.captures), now)
        )

    def take(self, attempt, number, capture, row):
        """Whether that completes the pattern."""
        step = self.pattern.steps[number]
        attempt.captures[capture.number].append(row)
        attempt.furthest, attempt.moved = number, (self.events, number)
        attempt.start = row.ts if attempt.start is None else attempt.start
        sides = step.captures if step.operator == "and" else [capture]
        return all(len(attempt.captures[side.number]) == side.minimum for side in sides) and self.complete(
            attempt, number
        )

    def complete(self, attempt, number):
        first = self.pattern.steps[number].repeats_from
        if first is not None:
            again = self.begin(first, attempt)
            self.lead = again if first == 0 else self.lead
        return self.reach(attempt, number + 1)

    def reach(self, attempt, number):
        if number == len(self.pattern.steps):
            return True
        attempt.reached[number] = next(self.order)
        return self.pattern.steps[number].optional and self.complete(attempt, number)
