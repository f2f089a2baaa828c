"""Token buckets that say how long to wait instead of saying no. Times are seconds on any clock that never goes back."""

from cepaas.policy.rules import Rate

_SWEEP_MIN = 1024


class Bucket:
    """It may go into debt: each sender that waits has its own token, so they go in the order in which they came."""

    __slots__ = ("_at_s", "_burst", "_per_second", "_tokens")

    def __init__(self, rate: Rate, now_s: float) -> None:
        self._per_second = rate.messages_per_second
        self._burst = rate.burst or max(1.0, rate.messages_per_second)
        self._tokens: float = self._burst
        self._at_s = now_s

    def take(self, now_s: float) -> float:
        """Reserve a token, and return the seconds until it may be used."""
        self._tokens = tokens = self._level(now_s) - 1
        self._at_s = now_s
        return 0.0 if tokens >= 0 else -tokens / self._per_second

    def give_back(self) -> None:
        """For a token that was not used, so that asking in vain does not lengthen the wait."""
        self._tokens += 1

    def is_full(self, now_s: float) -> bool:
        return self._level(now_s) >= self._burst

    def _level(self, now_s: float) -> float:
        return min(self._burst, self._tokens + (now_s - self._at_s) * self._per_second)


class Buckets:
    """One for each sender and rate. It outlives the sender's connections, so reconnecting gains nothing."""

    def __init__(self) -> None:
        self._buckets: dict[tuple[str, float, int | None], Bucket] = {}
        self._sweep_at = _SWEEP_MIN

    def __len__(self) -> int:
        return len(self._buckets)

    def of(self, sender: str, rate: Rate, now_s: float) -> Bucket:
        key = (sender, rate.messages_per_second, rate.burst)
        if (bucket := self._buckets.get(key)) is None:
            if len(self._buckets) >= self._sweep_at:
                # A full bucket is no different from a new one.
                self._buckets = {name: each for name, each in self._buckets.items() if not each.is_full(now_s)}
                self._sweep_at = max(_SWEEP_MIN, 2 * len(self._buckets))
            bucket = self._buckets[key] = Bucket(rate, now_s)
        return bucket
