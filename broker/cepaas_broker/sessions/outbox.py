"""What is on its way to one subscriber: a bounded queue, and a window of messages that await their PUBACK."""

import asyncio
import logging
from collections import deque
from typing import NamedTuple, Protocol

from amqtt.session import OutgoingApplicationMessage, Session  # type: ignore[import-untyped]

from cepaas import metrics
from cepaas_broker.limits import KIB, Limits
from cepaas_broker.wire import encoding

_WRITE_BYTES = 64 * KIB

log = logging.getLogger(__name__)


class Delivery(NamedTuple):
    """Shared by the queues of all who receive it."""

    topic: str
    payload: bytes
    qos: int  # 0 or 1
    retain: bool


class Link(Protocol):
    writable: bool

    def send(self, data: bytes) -> None: ...


class Outbox:
    __slots__ = ("_flush_due", "_limits", "_link", "_overflowing", "_queue", "_queued_bytes", "_session")

    def __init__(self, session: Session, limits: Limits) -> None:
        self._session = session  # holds the packet ids and the messages in flight
        self._limits = limits
        self._link: Link | None = None
        self._queue: deque[Delivery] = deque()
        self._queued_bytes = 0
        self._flush_due = self._overflowing = False

    def __len__(self) -> int:
        return len(self._queue) + len(self._session.inflight_out)

    def attach(self, link: Link) -> None:
        self._link = link
        for sent in self._session.inflight_out.values():  # again, with their old ids and in order [MQTT-4.4.0-1]
            link.send(encoding.publish(sent.topic, sent.data, 1, sent.packet_id, retain=sent.retain, duplicate=True))
        self.flush_soon()

    def detach(self) -> None:
        self._link = None

    def put(self, delivery: Delivery) -> None:
        if not (self._link or delivery.qos):
            return
        self._queue.append(delivery)
        self._queued_bytes += len(delivery.payload)
        while len(self._queue) > self._limits.queued_messages_max or self._queued_bytes > self._limits.queued_bytes_max:
            self._drop_oldest()
        self.flush_soon()

    def acknowledge(self, packet_id: int) -> None:
        if self._session.inflight_out.pop(packet_id, None) is not None:
            self.flush_soon()

    def flush_soon(self) -> None:
        """Not at once, so that a burst of messages or of acknowledgements ends in one write."""
        if self._link and self._queue and not self._flush_due:
            self._flush_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _drop_oldest(self) -> None:
        """The newest alarm says most about the present, and the history still has the rest."""
        self._queued_bytes -= len(self._queue.popleft().payload)
        metrics.deliveries_dropped.inc()
        if not self._overflowing:
            self._overflowing = True
            log.warning("Subscriber %r is too far behind: dropping its oldest messages", self._session.client_id)

    def _flush(self) -> None:
        self._flush_due = False
        while self._link and self._link.writable and (encoded := self._take()):
            metrics.deliveries.inc(len(encoded))
            self._link.send(b"".join(encoded))
        if not self._queue:
            self._overflowing = False

    def _take(self) -> list[bytes]:
        """About one write's worth, as far as the window allows."""
        queue, in_flight = self._queue, self._session.inflight_out
        encoded: list[bytes] = []
        size = 0
        while queue and size < _WRITE_BYTES and len(in_flight) < self._limits.in_flight_max:
            topic, payload, qos, retain = queue.popleft()
            self._queued_bytes -= len(payload)
            packet_id = self._session.next_packet_id if qos else 0
            if qos:
                in_flight[packet_id] = OutgoingApplicationMessage(packet_id, topic, qos, payload, retain)
            encoded.append(encoding.publish(topic, payload, qos, packet_id, retain=retain, duplicate=False))
            size += len(encoded[-1])
        return encoded
