"""Stamps readings when they are generated and complex events when they are notified, on one clock.

Sensors and server have clocks that disagree, so no latency here subtracts one machine's time from another's. L and Q
come from the server's own stamps; the other two come from the timekeeper's.
"""

import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

HORIZON_SECONDS = 300


class Latency(NamedTuple):
    """One complex event's delays, in milliseconds. Each is None where a stamp that it needs is missing."""

    cep_ms: float | None  # L: the earliest reading was ingested -> the event was detected
    queuing_ms: float | None  # Q: the earliest reading arrived -> it was ingested
    end_to_end_ms: float | None  # E: the earliest reading was generated -> the event was notified
    from_last_ms: float | None  # the last reading was generated -> the event was notified: what the system adds


class Timekeeper:
    """A reading is known by its patient, its stream and its id, and is forgotten after the horizon."""

    def __init__(self, clock_ns: Callable[[], int] = time.monotonic_ns, horizon_seconds: int = HORIZON_SECONDS) -> None:
        self._clock_ns = clock_ns
        self._horizon_ns = horizon_seconds * 10**9
        self._generated_ns: OrderedDict[tuple[str, str, int], int] = OrderedDict()

    def generated(self, patient: str, stream: str, reading_id: int) -> None:
        now_ns = self._clock_ns()
        stamps = self._generated_ns
        while stamps and now_ns - next(iter(stamps.values())) > self._horizon_ns:
            stamps.popitem(last=False)
        stamps.setdefault((patient, stream, reading_id), now_ns)  # a resend was generated when it was first sent

    def notified(self, event: Mapping[str, Any]) -> Latency:
        """The delays of a complex event, in the form that the server publishes, which has just been received."""
        now_ns = self._clock_ns()
        timing, evidence = event["timing"], event["evidence"]
        return Latency(
            cep_ms=_between_ms(timing["ingested"], timing["detected"]),
            queuing_ms=_between_ms(timing["arrived"], timing["ingested"]),
            end_to_end_ms=self._age_ms(evidence[0], now_ns) if evidence else None,
            # Evidence that was cut may have lost its last reading.
            from_last_ms=self._age_ms(evidence[-1], now_ns)
            if evidence and not event.get("evidence_truncated")
            else None,
        )

    def _age_ms(self, reading: Mapping[str, Any], now_ns: int) -> float | None:
        data = reading["data"]
        generated_ns = self._generated_ns.get((data.get("patient"), reading["stream"], data.get("id")))
        return None if generated_ns is None else (now_ns - generated_ns) / 1e6


def _between_ms(start_us: int | None, end_us: int | None) -> float | None:
    return None if start_us is None or end_us is None else (end_us - start_us) / 1e3
