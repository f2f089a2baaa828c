"""An event is a flat tuple, the cheapest thing for Python to build and to read:

    (stream, ts_ms, origin, value, value, ...)

The values follow the stream's schema. A raw event's origin is a tuple that starts with its device; the
rest of it is the caller's own business. The origin of an event that
a query made is its evidence.
"""

from typing import Any, NamedTuple

Event = tuple[Any, ...]

STREAM, TS, ORIGIN, VALUES = range(4)

NEVER_MS = 2**62


class Fault(NamedTuple):
    """Something that went wrong without stopping the app."""

    reason: str
    reading: Event | None = None  # as it arrived, where one was set aside


def has_nan(values: Event) -> bool:
    """Then equal values need not compare equal: a NaN equals only the very same object, which a restore replaces."""
    return any(value != value for value in values)


class Dated(tuple[Any, ...]):
    """An output that alarms follow. A window or an output rate may make it long after its own time."""

    made_ms: int  # on the log's clock


def dated(event: Event, now_ms: int) -> Dated:
    output = Dated(event)
    output.made_ms = now_ms
    return output
