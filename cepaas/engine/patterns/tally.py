"""Why did it not fire? Where partial matches wait, and where they ran out of time."""

from cepaas.engine.patterns.pools import DEADLINE, SLOTS, STEP, Match
from cepaas.language.plan import Step


class Tally:
    """A match may be eligible at several steps. It counts at the one that it cannot do without."""

    def __init__(self, steps: tuple[Step, ...]) -> None:
        self._steps = steps
        self.expired = [0] * len(steps)

    def lacks(self, match: Match, step: int) -> bool:
        """Whether that is the step, for a match that is listed there."""
        capture = self._steps[step].captures[0]
        slot = match[SLOTS + capture.number]
        return match[STEP] <= step and capture.minimum > (len(slot) if type(slot) is list else 0)

    def drop(self, match: Match, step: int, now_ms: int) -> None:
        """A listing is thrown away. An overdue match is marked as over, so that its other listings do not count."""
        if now_ms > match[DEADLINE] and self.lacks(match, step):
            self.expired[step] += 1
            match[STEP] = len(self._steps)

    def drop_overdue(self, matches: list[Match], step: int) -> None:
        """`drop`, for many that are known to be overdue and to be listed once each."""
        if self._steps[step].captures[0].count:
            matches = [match for match in matches if self.lacks(match, step)]
        self.expired[step] += len(matches)
        over = len(self._steps)
        for match in matches:
            match[STEP] = over
