"""Seeded heart and breathing rates that wander about a patient's own resting values, and leap at a scripted fall."""

import random
from collections.abc import Iterable, Iterator
from itertools import count, pairwise
from typing import NamedTuple

PERIOD_MS = 100


class Reading(NamedTuple):
    offset_ms: int  # from the start of the simulation
    stream: str
    patient: str
    id: int  # counts this patient's readings on this stream
    value: int

    @property
    def data(self) -> dict[str, str | int]:
        return {"patient": self.patient, "id": self.id, "value": self.value}


class Sign(NamedTuple):
    """How one vital sign behaves."""

    stream: str
    resting: tuple[int, int]  # each patient's resting value is drawn from this range
    wander: float  # the furthest that noise moves it
    peak: int
    response: tuple[tuple[int, float], ...]  # (ms since the fall, share of the way from resting to peak)

    def arousal(self, since_fall_ms: int) -> float:
        for (start_ms, low), (end_ms, high) in pairwise(self.response):
            if start_ms <= since_fall_ms < end_ms:
                return low + (high - low) * (since_fall_ms - start_ms) / (end_ms - start_ms)
        return 0.0


# The heart leaps first and the breath follows. Both are quicker than in life, so that nobody waits long for a fall.
SIGNS = (
    Sign("HR", resting=(62, 82), wander=4, peak=138, response=((0, 0), (300, 1), (1600, 1), (1900, 0.5), (7000, 0))),
    Sign("RR", resting=(12, 18), wander=2, peak=38, response=((600, 0), (1400, 1), (3500, 1), (7000, 0))),
)


def vitals(patient: str, seed: int, falls_ms: Iterable[int] = ()) -> Iterator[Reading]:
    """One patient's readings in order of time, without end. `falls_ms` is in order too, and may be endless."""
    chance = random.Random(f"{seed}/{patient}")
    resting = [chance.uniform(*sign.resting) for sign in SIGNS]
    noise = [0.0] * len(SIGNS)
    falls = iter(falls_ms)
    last_fall_ms, next_fall_ms = None, next(falls, None)
    for number in count():
        now_ms = number * PERIOD_MS
        while next_fall_ms is not None and next_fall_ms <= now_ms:
            last_fall_ms, next_fall_ms = next_fall_ms, next(falls, None)
        for n, sign in enumerate(SIGNS):
            # A walk that is drawn back to zero, so that neighbouring readings resemble each other.
            noise[n] = max(-1.0, min(1.0, 0.95 * noise[n] + chance.gauss(0, 0.15)))
            arousal = 0.0 if last_fall_ms is None else sign.arousal(now_ms - last_fall_ms)
            value = resting[n] + arousal * (sign.peak - resting[n]) + noise[n] * sign.wander
            yield Reading(now_ms, sign.stream, patient, number, round(value))
