"""Random apps with sequences, and apps of one pattern or sequence whose steps can be counted."""

from tests.engine.generating import ATTRIBUTES, RAW, Apps


class SequenceApps(Apps):
    def stream(self):
        return self.pick(("A", "A", "B", self.streams[-1]))  # few streams, or hardly any run would be unbroken

    def pattern(self):
        events, steps, optional = [], [], True
        for left in reversed(range(self.pick((2, 2, 3, 3, 4)))):
            if (left or not optional) and self.maybe(0.2, "yes"):
                steps.append(self.capture(events, list(events), self.pick(("*", "?", "<:2>"))))
                continue
            if self.maybe(0.25, "yes") or (steps and optional):  # `not` is refused after optional steps alone
                steps.append(self.capture(events, list(events), self.pick(("", "+"))))
            else:
                steps.append(self.step(events, optional=False))
            optional = False
        if not events:
            steps.append(self.capture(events, [], ""))
        within = self.maybe(0.5, f" within {self.pick((1, 3, 8))} sec")
        return f"{self.maybe(0.9, 'every ')}{', '.join(steps)}{within}", events, False


def lone_pattern(apps):
    """It also selects each count's list of values."""
    source, events, _ = apps.pattern()
    counts = [event.removesuffix("[0].") for event in events if event.endswith("[0].")]
    selected = [f"{events[0]}id as id", *(f"{name}.id as {name}" for name in counts)]
    query = f"from {source} select {', '.join(selected)} insert into Out;"
    if apps.maybe(0.3, "yes"):
        query = f"partition with ({', '.join(f'k of {name}' for name in RAW)}) begin {query} end;"
    return "\n".join([*(f"define stream {name} {ATTRIBUTES};" for name in RAW), query])
