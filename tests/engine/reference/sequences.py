from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile

from tests.engine.reference.patterns import sides
from tests.engine.reference.values import Row, evaluate


@dataclass(eq=False)
class Attempt:
    captures: list
    furthest: int = 0  # earlier steps have stopped collecting
    start: int | None = None
    silences: dict = field(default_factory=dict)  # for each absent capture: when its wait ends, or whether it did


class Sequencer:
    def __init__(self, pattern, now):
        self.pattern = pattern
        self.steps = pattern.steps
        self.repeats = self.steps[0].repeats_from is not None
        self.at = {}  # the attempt that each step holds
        self.halves = {}  # and for an `and`, the one that has one side
        self.expired = Counter()
        self.clock = None
        self.now = now
        self.reach(self.attempt(), 0)

    def attempt(self):
        return Attempt([[] for _ in self.pattern.captures])

    def held(self):
        return [(place, number, attempt) for place in (self.at, self.halves) for number, attempt in list(place.items())]

    def needs(self, attempt, number):
        first = self.steps[number].captures[0]
        return attempt.furthest <= number and (not first.count or len(attempt.captures[first.number]) < first.minimum)

    def lacking(self):
        """For each attempt that has begun, the step that it needs next."""
        return [n for _, n, it in self.held() if self.needs(it, n) and (any(it.captures) or it.silences)]

    def waits(self, attempt, number):
        ends = [attempt.silences.get(side.number) for side in self.steps[number].captures]
        return [end for end in ends if type(end) is int]

    @property
    def due(self):
        due = [end for number, attempt in self.at.items() for end in self.waits(attempt, number)]
        if self.pattern.within_ms is not None and any(capture.silence_ms for capture in self.pattern.captures):
            due += [it.start + self.pattern.within_ms + 1 for _, _, it in self.held() if it.start is not None]
        return min(due, default=None)

    def expire(self, clock):
        for place, number, attempt in self.held():
            if None not in (self.pattern.within_ms, attempt.start) and clock - attempt.start > self.pattern.within_ms:
                self.expired[number] += self.needs(attempt, number)
                del place[number]
        self.renew()

    def renew(self):
        for place, number, attempt in self.held():
            if attempt.furthest > number:
                del place[number]
        if self.repeats and 0 not in self.at:
            self.reach(self.attempt(), 0)
        elif self.repeats and self.steps[0].optional and not any(self.at[0].captures):
            self.reach(self.at[0], 0)

    def reach(self, attempt, number):
        """Whether that completes the sequence."""
        if number == len(self.steps):
            return True
        step = self.steps[number]
        if number not in self.at or any(side.absent for side in step.captures):
            self.at[number] = attempt
            attempt.silences.update((it.number, self.now + it.silence_ms) for it in step.captures if it.silence_ms)
        return step.optional and self.reach(attempt, number + 1)

    def fire(self, now):
        self.now = now
        self.expire(now)
        for number, step in reversed(list(enumerate(self.steps))):
            for side in step.captures:
                attempt = self.at.get(number)
                if attempt and type(end := attempt.silences.get(side.number)) is int and end <= now:
                    attempt.silences[side.number], attempt.furthest = True, number
                    yield from self.satisfy(attempt, number, side, now)
                    self.at = {at: it for at, it in self.at.items() if it.furthest <= at}
        self.renew()

    def receive(self, row, now):
        self.now, self.clock = now, max(self.clock or row.ts, row.ts)
        self.expire(self.clock)
        if self.repeats and self.steps[0].optional:  # a match takes the places of those that were in its way
            for number, _ in enumerate(takewhile(lambda step: step.optional, self.steps)):
                self.at.setdefault(number + 1, self.at[number])
        for number in reversed(range(len(self.steps))):
            if half := self.halves.pop(number, None):
                yield from self.offer(half, number, row)
                if number == 0 and half.furthest > 0:
                    continue
            if attempt := self.at.pop(number, None):
                if number == 0 and attempt.furthest > 0 and self.repeats and self.steps[0].optional:
                    attempt = self.attempt()
                before = sum(map(len, attempt.captures))
                yield from self.offer(attempt, number, row)
                if attempt.furthest <= number:
                    self.keep(attempt, number, row, took=sum(map(len, attempt.captures)) > before)
        self.renew()

    def keep(self, attempt, number, row, took):
        step = self.steps[number]
        untimed = [side.stream.name for side in step.captures if side.absent and not side.silence_ms]
        if self.waits(attempt, number) or row.stream in untimed:
            self.at[number] = attempt
        elif took and step.operator:
            self.halves[number] = attempt
        elif took and len(attempt.captures[step.captures[0].number]) != step.captures[0].maximum:
            self.at[number] = attempt

    def offer(self, attempt, number, row):
        step = self.steps[number]
        for side in sides(step):
            if (
                side.stream.name != row.stream
                or attempt.furthest > number
                or len(attempt.captures[side.number]) == side.maximum
                or type(attempt.silences.get(side.number)) is bool
                or not evaluate(side.condition, Row(row.ts, row.values, captures=attempt.captures), self.now)
            ):
                continue
            if not side.absent:
                attempt.captures[side.number].append(row)
                attempt.furthest, attempt.start = number, row.ts if attempt.start is None else attempt.start
                yield from self.satisfy(attempt, number, side, row.ts)
            elif number == 0 and side.silence_ms and self.repeats:
                attempt.silences[side.number] = self.now + side.silence_ms
            else:
                attempt.silences[side.number] = False
                if step.operator != "or" or all(attempt.silences.get(it.number) is False for it in step.captures):
                    attempt.furthest = len(self.steps)

    def satisfy(self, attempt, number, capture, ts):
        def holds(side):
            if side.absent:
                return attempt.silences.get(side.number, True) is True
            return len(attempt.captures[side.number]) >= side.minimum

        step = self.steps[number]
        if all(map(holds, step.captures if step.operator == "and" else [capture])):
            attempt.furthest = number + (capture.count is None)
            if self.reach(attempt, number + 1):
                attempt.furthest = len(self.steps)
                causes = [cause for events in attempt.captures for event in events for cause in event.causes]
                yield Row(ts, causes=causes, captures=attempt.captures)
