"""The engine returns all that a move of its clock has caused at once. So a long move is made in strides."""

from collections.abc import Callable, Iterator

STRIDE_MS = 300_000


def strides(from_ms: int, to_ms: int, due_ms: Callable[[], int]) -> Iterator[int]:
    """The times to stop at on the way. A stretch in which nothing is due takes no stops."""
    while (from_ms := max(from_ms, due_ms()) + STRIDE_MS) < to_ms:
        yield from_ms
