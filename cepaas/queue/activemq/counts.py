"""What the roles tell each other about the queue, since STOMP has no way to ask ActiveMQ.

No reading depends on it, so it is never synced. If a power cut takes it, the depth is too low until the backlog has
been copied, and the outage may be dated from when the engine stopped.
"""

import contextlib
import dataclasses
import fcntl
import os
import secrets
import struct
from collections.abc import Iterator

from cepaas.queue.embedded import EmbeddedLog
from cepaas.queue.interface import Commit, QueueError
from cepaas.settings import Settings

_LAYOUT = struct.Struct("<4q")
_NAME_MARK = "activemq-queue"


@dataclasses.dataclass
class Counts:
    records_sent: int
    records_copied: int
    ticks_waiting: int  # sent since the engine last showed that it is copying
    heard_until_us: int  # the last tick that was held back


class SharedCounts:
    """Each thread opens its own."""

    def __init__(self, settings: Settings) -> None:
        self._descriptor = os.open(settings.folder("queue") / "activemq-1.counts", os.O_RDWR | os.O_CREAT, 0o600)

    @contextlib.contextmanager
    def locked(self) -> Iterator[Counts]:
        """The counts, to read or to change."""
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        try:
            before = os.pread(self._descriptor, _LAYOUT.size, 0).ljust(_LAYOUT.size, b"\0")
            counts = Counts(*_LAYOUT.unpack(before))
            yield counts
            if (after := _LAYOUT.pack(*vars(counts).values())) != before:
                os.pwrite(self._descriptor, after, 0)
        except OSError as error:
            raise QueueError(f"cannot count what is in ActiveMQ: {error.strerror}") from error
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def default_queue(self, log: EmbeddedLog) -> str:
        """A name of this log's own, so that two servers on one ActiveMQ never take each other's readings."""
        with self.locked():
            if not (name := log.marks().get(_NAME_MARK)):
                name = f"cepaas.{secrets.token_hex(6)}".encode()
                log.commit(Commit(marks={_NAME_MARK: name}))
        return name.decode()

    def close(self) -> None:
        os.close(self._descriptor)


def records_waiting(settings: Settings) -> int:
    """Sent to ActiveMQ, and not yet in the embedded log."""
    with contextlib.closing(SharedCounts(settings)) as shared, shared.locked() as counts:
        return counts.records_sent - counts.records_copied
