"""What the log holds. Everything that can change a result is one of these records."""

import msgspec

FORMAT_VERSION = 1

CONNECTIONS_STREAM = "DeviceConnections"
SERVER_STREAMS = frozenset({CONNECTIONS_STREAM})


class Message(msgspec.Struct, array_like=True, tag=1, frozen=True, gc=False):
    """A payload as a device sent it, still unread. It may hold many readings."""

    arrived_us: int
    device: str | None  # None when an API key posted it
    stream: str | None  # None when the payload has to name its own
    payload: bytes


class Deploy(msgspec.Struct, array_like=True, tag=2, frozen=True, gc=False):
    """Run this version of an app from here on.

    `sequence` counts the tenant's changes. The core may append a change twice; the engine applies only one whose
    sequence is above the last that it applied.
    """

    sequence: int
    at_us: int
    app: str
    version: int
    language: str
    source: str


class Undeploy(msgspec.Struct, array_like=True, tag=3, frozen=True, gc=False):
    """Stop an app and forget its state."""

    sequence: int
    at_us: int
    app: str


class Notice(msgspec.Struct, array_like=True, tag=4, frozen=True, gc=False):
    """An event in one of `SERVER_STREAMS`. Whatever a device sends becomes a `Message`, so none can forge this."""

    arrived_us: int
    device: str | None  # that it is about
    stream: str
    payload: bytes  # a JSON object


class Rejected(msgspec.Struct, array_like=True, tag=5, frozen=True, gc=False):
    """Something that was acknowledged and is of no use. It becomes a dead letter."""

    arrived_us: int
    device: str | None
    reason: str
    payload: bytes


Change = Deploy | Undeploy
Record = Message | Notice | Rejected | Change
