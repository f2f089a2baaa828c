"""Writes the broker's answers in the version of MQTT that a client speaks."""

from collections.abc import Sequence
from struct import Struct
from typing import NamedTuple

from cepaas_broker.wire.encoding import packet
from cepaas_broker.wire.fields import with_length
from cepaas_broker.wire.packets import NO_PACKET_LIMIT, Refusal
from cepaas_broker.wire.properties import Property

_CONNACK, _PUBACK, _PUBREC, _SUBACK, _UNSUBACK, _DISCONNECT = 0x20, 0x40, 0x50, 0x90, 0xB0, 0xE0
_NO_SUBSCRIPTION_EXISTED = 0x11
_FAILURE = 0x80
_NO_PROPERTIES = b"\0"

# 3.1.1's return code in CONNACK, then MQTT 5's reason codes in CONNACK and in any later packet.
_CODES: dict[Refusal, tuple[int | None, int, int]] = {
    Refusal.MALFORMED: (None, 0x81, 0x81),
    Refusal.PROTOCOL_ERROR: (None, 0x82, 0x82),
    Refusal.PROTOCOL_VERSION: (1, 0x84, 0x82),
    Refusal.CLIENT_ID: (2, 0x85, 0x82),
    Refusal.BAD_CREDENTIALS: (4, 0x86, 0x87),
    Refusal.BAD_CERTIFICATE: (None, 0x87, 0x87),
    Refusal.NOT_AUTHORIZED: (5, 0x87, 0x87),
    Refusal.REVOKED: (4, 0x87, 0x87),
    Refusal.UNAVAILABLE: (3, 0x88, 0x80),
    Refusal.TOO_MANY_CONNECTIONS: (3, 0x89, 0x89),
    Refusal.SHUTTING_DOWN: (3, 0x88, 0x8B),
    Refusal.AUTHENTICATION_METHOD: (None, 0x8C, 0x82),
    Refusal.CONNECT_TIMEOUT: (None, 0x89, 0x89),
    Refusal.KEEP_ALIVE: (None, 0x80, 0x8D),
    Refusal.TAKEN_OVER: (None, 0x80, 0x8E),
    Refusal.TOPIC_ALIAS: (None, 0x82, 0x94),
    Refusal.PAYLOAD_SIZE: (5, 0x95, 0x95),
    Refusal.TOO_LARGE: (None, 0x95, 0x95),
    Refusal.QUOTA: (3, 0x97, 0x97),
    Refusal.NOT_READING: (None, 0x97, 0x97),
    Refusal.QOS: (5, 0x9B, 0x9B),
    Refusal.SHARED_SUBSCRIPTION: (None, 0x82, 0x9E),
    Refusal.SUBSCRIPTION_IDENTIFIER: (None, 0x82, 0xA1),
}
_terms = Struct("!BIBIBHBBBB").pack


class Offer(NamedTuple):
    """What CONNACK tells an MQTT 5 client."""

    expiry_s: int
    packet_bytes_max: int
    qos_max: int
    assigned_id: str | None


class Replies:
    """MQTT 3.1.1, which can seldom say why. Where it has no packet for something, the answer is empty."""

    __slots__ = ()

    def accepted(self, resumed: bool, offer: Offer) -> bytes:
        return packet(_CONNACK, bytes((resumed, 0)))

    def not_accepted(self, refusal: Refusal, detail: str) -> bytes:
        code = _CODES[refusal][0]
        return b"" if code is None else packet(_CONNACK, bytes((0, code)))  # [MQTT-3.2.2-6]

    def not_published(self, qos: int, packet_id: int, refusal: Refusal, detail: str) -> bytes:
        return b""

    def subscribed(self, packet_id: int, outcomes: Sequence[int | Refusal], detail: str) -> bytes:
        """`outcomes` holds for each filter the QoS granted, or why there is none."""
        codes = bytes(_FAILURE if isinstance(outcome, Refusal) else outcome for outcome in outcomes)
        return packet(_SUBACK, packet_id.to_bytes(2) + codes)

    def unsubscribed(self, packet_id: int, existed: Sequence[bool]) -> bytes:
        return packet(_UNSUBACK, packet_id.to_bytes(2))

    def disconnected(self, refusal: Refusal, detail: str) -> bytes:
        return b""


class Replies5(Replies):
    """MQTT 5. Its plain acknowledgements are those of 3.1.1, since the reason code for success may be left out."""

    __slots__ = ("_bytes_max", "_wants_reasons")

    def __init__(self, bytes_max: int = NO_PACKET_LIMIT, wants_reasons: bool = True) -> None:
        self._bytes_max = bytes_max
        self._wants_reasons = wants_reasons  # CONNACK and DISCONNECT may give theirs regardless [MQTT-3.1.2-29]

    def accepted(self, resumed: bool, offer: Offer) -> bytes:
        properties = _terms(
            *(Property.SESSION_EXPIRY, offer.expiry_s),
            *(Property.MAXIMUM_PACKET_SIZE, offer.packet_bytes_max),
            *(Property.TOPIC_ALIAS_MAXIMUM, 0),
            *(Property.SUBSCRIPTION_IDENTIFIERS_AVAILABLE, 0),
            *(Property.SHARED_SUBSCRIPTIONS_AVAILABLE, 0),
        )
        if offer.qos_max < 2:
            properties += bytes((Property.MAXIMUM_QOS, offer.qos_max))
        if offer.assigned_id:
            properties += _text_property(Property.ASSIGNED_CLIENT_ID, offer.assigned_id)
        return packet(_CONNACK, bytes((resumed, 0)) + with_length(properties))

    def not_accepted(self, refusal: Refusal, detail: str) -> bytes:
        return self._explained(_CONNACK, bytes((0, _CODES[refusal][1])), detail)

    def not_published(self, qos: int, packet_id: int, refusal: Refusal, detail: str) -> bytes:
        if not qos or refusal is not Refusal.NOT_AUTHORIZED:  # the others have codes in DISCONNECT alone
            return b""
        head = packet_id.to_bytes(2) + bytes((_CODES[refusal][2],))
        return self._explained(_PUBACK if qos == 1 else _PUBREC, head, detail if self._wants_reasons else "")

    def subscribed(self, packet_id: int, outcomes: Sequence[int | Refusal], detail: str) -> bytes:
        codes = bytes(_CODES[outcome][2] if isinstance(outcome, Refusal) else outcome for outcome in outcomes)
        return self._explained(_SUBACK, packet_id.to_bytes(2), detail if self._wants_reasons else "", codes)

    def unsubscribed(self, packet_id: int, existed: Sequence[bool]) -> bytes:
        codes = bytes(0 if each else _NO_SUBSCRIPTION_EXISTED for each in existed)
        return packet(_UNSUBACK, packet_id.to_bytes(2) + _NO_PROPERTIES + codes)

    def disconnected(self, refusal: Refusal, detail: str) -> bytes:
        return self._explained(_DISCONNECT, bytes((_CODES[refusal][2],)), detail)

    def _explained(self, header: int, head: bytes, detail: str, tail: bytes = b"") -> bytes:
        """With a reason string, unless that would make the packet larger than the client takes."""
        if detail:
            explained = packet(header, head + with_length(_text_property(Property.REASON_STRING, detail)) + tail)
            if len(explained) <= self._bytes_max:
                return explained
        return packet(header, head + _NO_PROPERTIES + tail)


def _text_property(key: Property, text: str) -> bytes:
    encoded = text.encode()
    return bytes((key,)) + len(encoded).to_bytes(2) + encoded
