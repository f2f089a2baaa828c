"""`@unique`: drops the readings that a device sends twice."""

import hashlib
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from cepaas.engine.events import ORIGIN, STREAM, TS, VALUES, Event
from cepaas.language.plan import Unique

_WIDTH = 8


class _Seen:
    """One device's latest values on one stream, as eight bytes each: a fleet's worth of Python objects is too big."""

    __slots__ = ("highest", "marks", "times")

    def __init__(self, marks: bytes = b"", highest: int | None = None, times: Sequence[int] | None = None) -> None:
        self.marks = bytearray(marks)
        self.highest = highest  # a whole number above it is new, without a search
        self.times = None if times is None else deque(times)

    def forget_before(self, horizon_ms: int) -> None:
        while self.times and self.times[0] < horizon_ms:
            self.forget_oldest()

    def forget_oldest(self) -> None:
        del self.marks[:_WIDTH]
        if self.times:
            self.times.popleft()

    def holds(self, mark: bytes) -> bool:
        position = self.marks.find(mark)
        while position > 0 and position % _WIDTH:
            position = self.marks.find(mark, position + 1)
        return position >= 0


class Resends:
    def __init__(self, rules: Mapping[str, Unique]) -> None:
        self.dropped = 0
        self._just_dropped: list[Event] = []
        self._rules = rules
        self._seen: dict[tuple[str, str | None], _Seen] = {}

    def without(self, events: Sequence[Event]) -> list[Event]:
        fresh: list[Event] = []
        resent: list[Event] = []
        for event in events:
            (fresh if event[STREAM] not in self._rules or self._is_new(event) else resent).append(event)
        self.dropped += len(resent)
        self._just_dropped = resent
        return fresh

    def take_dropped(self) -> list[Event]:
        """Those that the last call of `without` dropped. They are no part of the state."""
        dropped, self._just_dropped = self._just_dropped, []
        return dropped

    def _is_new(self, event: Event) -> bool:
        rule = self._rules[event[STREAM]]
        value = event[VALUES + rule.column]
        if value is None:
            return True
        seen = self._seen.get(sender := (event[STREAM], event[ORIGIN][0]))
        if seen is None:
            seen = self._seen[sender] = _Seen(times=None if rule.duration_ms is None else ())
        if rule.duration_ms is not None:
            seen.forget_before(event[TS] - rule.duration_ms)

        whole = type(value) is int and value.bit_length() < 8 * _WIDTH
        if whole:
            mark = value.to_bytes(_WIDTH, "little", signed=True)
        else:
            mark = hashlib.blake2b(ascii(value).encode(), digest_size=_WIDTH).digest()
        if whole and (seen.highest is None or value > seen.highest):
            seen.highest = value
        elif seen.holds(mark):
            return False
        seen.marks += mark
        if seen.times is not None:
            seen.times.append(event[TS])
        if len(seen.marks) > _WIDTH * rule.values:
            seen.forget_oldest()
        return True

    def sweep(self, now_ms: int) -> int:
        """Count what is held, in units of about one event's memory."""
        for sender, seen in list(self._seen.items()):
            if (duration_ms := self._rules[sender[0]].duration_ms) is not None:
                seen.forget_before(now_ms - duration_ms)
                if not seen.marks:
                    del self._seen[sender]
        return sum(1 + len(seen.marks) // 256 + len(seen.times or ()) // 8 for seen in self._seen.values())

    def forget(self, device: str | None) -> None:
        self._seen = {sender: seen for sender, seen in self._seen.items() if sender[1] != device}

    def dump(self) -> list[Any]:
        return [
            [stream, device, bytes(seen.marks), seen.highest, None if seen.times is None else list(seen.times)]
            for (stream, device), seen in self._seen.items()
        ]

    def load(self, saved: list[Any], now_ms: int) -> None:
        """The horizon may have changed since."""
        for stream, device, marks, highest, times in saved:
            rule = self._rules[stream]
            marks = marks[-_WIDTH * rule.values :]
            count = len(marks) // _WIDTH
            times = None if rule.duration_ms is None else (times or [now_ms] * count)[-count:]
            self._seen[stream, device] = _Seen(marks, highest, times)
