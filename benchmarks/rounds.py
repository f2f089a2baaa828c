"""What both sides report of one pass over a workload."""

from typing import NamedTuple


class BenchmarkError(Exception):
    """The comparison cannot be made, or would mean nothing."""


class Outputs(NamedTuple):
    """A count alone is too weak: a pattern fed out of order can match as often, at other times."""

    events: int
    timestamp_sum: int

    def __str__(self) -> str:
        return f"{self.events:,} outputs whose timestamps add up to {self.timestamp_sum}"
