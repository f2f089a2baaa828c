"""Many complex events' delays, summed up."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from cepaas_timekeeper.keeper import Latency


class Report(NamedTuple):
    """L, Q and E are defined as means. Each figure covers the events for which that delay is known."""

    events: int
    unmatched: int  # events whose earliest reading the timekeeper has no stamp for
    mean: Latency
    worst: Latency


def report(latencies: Sequence[Latency]) -> Report:
    known = [[delay for each in latencies if (delay := getattr(each, name)) is not None] for name in Latency._fields]
    return Report(
        events=len(latencies),
        unmatched=sum(each.end_to_end_ms is None for each in latencies),
        mean=Latency(*(fmean(delays) if delays else None for delays in known)),
        worst=Latency(*(max(delays, default=None) for delays in known)),
    )
