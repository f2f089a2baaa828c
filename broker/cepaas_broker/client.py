"""The broker's side of one MQTT conversation, from CONNECT to its end."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from cepaas import metrics
from cepaas.access import Principal
from cepaas.queue import Message, QueueError, Receipt
from cepaas_broker import rights
from cepaas_broker.connection import Connection, Wait
from cepaas_broker.credentials import Credentials
from cepaas_broker.ingest import Ingest
from cepaas_broker.limits import Limits
from cepaas_broker.receipts import Receipts
from cepaas_broker.roster import Roster, Seat
from cepaas_broker.sessions import Sessions
from cepaas_broker.wire import encoding, packets
from cepaas_broker.wire.packets import Packet, Publish, Refusal

_TOPICS_REMEMBERED_MAX = 32

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Shared:
    """What all of a broker's clients have in common."""

    limits: Limits
    credentials: Credentials
    ingest: Ingest
    receipts: Receipts
    roster: Roster
    sessions: Sessions
    clients: set["Client"] = field(default_factory=set)


class Client:
    __slots__ = (
        "_accepted",
        "_connection",
        "_device",
        "_ended",
        "_principal",
        "_seat",
        "_shared",
        "_streams",
        "_tenant",
        "_will",
    )

    # Set together with _seat, which says that they may be read.
    _principal: Principal
    _tenant: str
    _device: str | None

    def __init__(self, shared: Shared, connection: Connection) -> None:
        self._shared = shared
        self._connection = connection
        self._seat: Seat | None = None
        self._will: Publish | None = None
        self._streams: dict[str, str | None] = {}  # by topic, of those that the rights allowed
        self._accepted = self._ended = False

    @property
    def awaits_deliveries(self) -> bool:
        return bool(self._seat and self._seat.subscriber and self._seat.subscriber.is_behind)

    # Beginning

    def on_open(self) -> None:
        self._shared.clients.add(self)
        metrics.connections.inc()
        if len(self._shared.clients) > self._shared.limits.connections_max:
            self.refuse(Refusal.TOO_MANY_CONNECTIONS, "the broker has all the connections that it takes")

    async def _connect(self, connect: packets.Connect) -> None:
        principal = await self._admit(connect)
        if principal is None:
            return
        # Only now, with nothing left to refuse it for, does the connection touch a session.
        seat, resumed, cleared = self._shared.roster.join(self, principal.identity, connect.client_id, connect.clean)
        self._seat, self._principal = seat, principal
        self._tenant, self._device = str(principal.tenant), principal.device
        self._shared.credentials.add(principal.credential_id, self)
        if cleared:
            try:
                await cleared
            except QueueError:
                self.refuse(Refusal.UNAVAILABLE, "the queue could not clear its earlier session")
        if self._ended:
            return
        self._accepted, self._will = True, connect.will
        self._connection.expect_packets_every(1.5 * connect.keep_alive_s)  # [MQTT-3.1.2-24]
        self._connection.reply(encoding.connack(resumed))
        if seat.subscriber:
            seat.subscriber.attach(self._connection)

    async def _admit(self, connect: packets.Connect) -> Principal | None:
        length_max = self._shared.limits.client_id_length_max
        if len(connect.client_id) > length_max or not (connect.client_id or connect.clean):  # [MQTT-3.1.3-8]
            self.refuse(Refusal.CLIENT_ID, f"a client id has up to {length_max} characters; a kept session needs one")
            return None
        try:
            principal = await self._shared.credentials.authenticate(connect.user_name, connect.password)
        except Exception as error:
            self.refuse(Refusal.UNAVAILABLE, f"its credentials could not be checked: {type(error).__name__}")
            return None
        if principal is None:
            self.refuse(Refusal.BAD_CREDENTIALS, "the user name or password is wrong, revoked or expired")
            return None
        if connect.will:
            try:
                rights.raw_stream(principal, connect.will.topic)
            except rights.Forbidden as error:
                self.refuse(Refusal.FORBIDDEN_WILL, f"its will: {error}")
                return None
        return principal

    # Packets

    def on_packet(self, packet: Packet, arrived_us: int) -> Wait | None:
        seat = self._seat
        if type(packet) is Publish and seat:
            return self._publish(seat, packet, arrived_us)
        if type(packet) is packets.Unreadable:
            self.refuse(packet.refusal, packet.detail)
        elif seat:
            self._control(seat, packet)
            if isinstance(packet, packets.Subscribe | packets.Unsubscribe):
                return asyncio.sleep(0)  # one read can hold thousands of these, and others' readings must not wait
        else:
            assert type(packet) is packets.Connect, "the framer lets nothing else come first"
            return self._connect(packet)
        return None

    def _publish(self, seat: Seat, packet: Publish, arrived_us: int) -> Wait | None:
        """RETAIN is ignored: nobody subscribes to readings, so a retained one is stored once like any other."""
        try:
            stream = self._streams[packet.topic]
        except KeyError:
            if not self._allow(packet.topic):
                return None
            stream = self._streams[packet.topic]
        message = Message(arrived_us, self._device, stream, packet.payload)
        ingest = self._shared.ingest
        if packet.qos == 1:
            ingest.reply_after(ingest.appender.append(self._tenant, message), self, encoding.puback(packet.packet_id))
        elif packet.qos == 0:
            ingest.appender.append(self._tenant, message)
        elif self._shared.receipts.holds(seat.key, packet.packet_id):  # a resend [MQTT-4.3.3-2]
            ingest.reply_in_turn(self, encoding.pubrec(packet.packet_id))
        else:
            receipt = Receipt(seat.key, packet.packet_id)
            commit = self._shared.receipts.store(self._tenant, message, receipt, seat.persistent)
            ingest.reply_after(commit, self, encoding.pubrec(packet.packet_id))
        return ingest.wait_for_room() if ingest.appender.congested else None

    def _allow(self, topic: str) -> bool:
        try:
            stream = rights.raw_stream(self._principal, topic)
        except rights.Forbidden as error:
            # 3.1.1 offers a choice of acknowledging or hanging up [MQTT-3.3.5-2], and ours would mean "stored".
            metrics.publishes_refused.inc()
            self.refuse(Refusal.FORBIDDEN_PUBLISH, str(error))
            return False
        if len(self._streams) >= _TOPICS_REMEMBERED_MAX:
            self._streams.clear()
        self._streams[topic] = stream
        return True

    def _control(self, seat: Seat, packet: Packet) -> None:
        match packet:
            case packets.PubAck():
                if seat.subscriber:
                    seat.subscriber.acknowledge(packet.packet_id)
            case packets.PubRel():
                reply = encoding.pubcomp(packet.packet_id)
                if commit := self._shared.receipts.release(seat.key, packet.packet_id, seat.persistent):
                    self._shared.ingest.reply_after(commit, self, reply)
                else:
                    self._shared.ingest.reply_in_turn(self, reply)
            case packets.PingReq():
                self._connection.reply(encoding.PINGRESP)
            case packets.Subscribe():
                self._subscribe(seat, packet)
            case packets.Unsubscribe():
                if seat.subscriber:
                    for topic_filter in packet.filters:
                        seat.subscriber.unsubscribe(topic_filter)
                self._connection.reply(encoding.unsuback(packet.packet_id))
            case packets.Disconnect():
                self.dismiss()
            case _:
                self.refuse(Refusal.PROTOCOL_ERROR, "a second CONNECT")  # [MQTT-3.1.0-2]

    def _subscribe(self, seat: Seat, packet: packets.Subscribe) -> None:
        if seat.subscriber is None and (visible := rights.visible_topics(self._principal)):
            seat.subscriber = self._shared.sessions.open(self._tenant, seat.key, visible)
            seat.subscriber.attach(self._connection)
        subscriber = seat.subscriber
        granted = [subscriber.subscribe(*wanted) if subscriber else None for wanted in packet.filters]
        if None in granted:
            metrics.subscribes_refused.inc(granted.count(None))
            log.info("Refused %s a subscription to %r", self._name(), packet.filters[granted.index(None)][0][:200])
        self._connection.reply(encoding.suback(packet.packet_id, granted))

    def on_durable(self, replies: bytes) -> None:
        self._connection.reply(replies)

    def on_writable(self) -> None:
        if self._seat and self._seat.subscriber:
            self._seat.subscriber.flush_soon()

    # Ending

    def on_not_stored(self) -> None:
        """Hanging up is how 3.1.1 asks for a resend. No later message may be acknowledged ahead of these."""
        self._will = None  # the fault is ours, not the device's
        self._connection.abort()
        self.refuse(Refusal.UNAVAILABLE, "the queue could not store its message")

    def on_revoked(self) -> None:
        self._will = None  # the right to publish went with the credential
        self.refuse(Refusal.REVOKED, "its credential was revoked or has expired")

    def on_lost(self) -> None:
        self.end()
        self._shared.clients.remove(self)
        metrics.connections.dec()

    def refuse(self, refusal: Refusal, detail: str) -> None:
        if self._ended:
            return
        log.info("%s %s: %s", "Dropped" if self._accepted else "Refused", self._name(), detail)
        if self._accepted:
            metrics.connections_dropped.inc()
        else:
            metrics.connections_refused.inc()
            self._connection.send(encoding.connack_refusing(refusal))
        self.end()

    def dismiss(self) -> None:
        """End without the will: the client said goodbye, or the broker is stopping."""
        self._will = None
        self.end()

    def end(self) -> None:
        """Give up the session at once. The socket stays until what was taken from it has been acknowledged."""
        if self._ended:
            return
        self._ended = True
        self._connection.stop_receiving()
        seat, self._seat = self._seat, None
        if seat:
            if self._will:
                stream = rights.raw_stream(self._principal, self._will.topic)
                message = Message(time.time_ns() // 1000, self._device, stream, self._will.payload)
                self._shared.ingest.appender.append(self._tenant, message)
            self._shared.credentials.remove(self._principal.credential_id, self)
            self._shared.roster.leave(seat, asyncio.get_running_loop().time())
        self._shared.ingest.after_replies(self._connection.close)

    def _name(self) -> str:
        who = f"{self._tenant}/{self._principal.id}" if self._seat else "the MQTT client"
        return f"{who} at {self._connection.peer}"
