"""Writes the MQTT 3.1.1 packets that a server sends."""

from collections.abc import Sequence
from struct import Struct

from cepaas_broker.wire.packets import Refusal

PINGRESP = b"\xd0\x00"

_SUBSCRIPTION_REFUSED = 0x80
_CONNACK_CODES = {
    Refusal.PROTOCOL_VERSION: 1,
    Refusal.CLIENT_ID: 2,
    Refusal.UNAVAILABLE: 3,
    Refusal.TOO_MANY_CONNECTIONS: 3,
    Refusal.BAD_CREDENTIALS: 4,
    Refusal.FORBIDDEN_WILL: 5,
}
_acknowledgement = Struct("!BBH").pack


def connack(session_present: bool) -> bytes:
    return bytes((0x20, 2, session_present, 0))


def connack_refusing(refusal: Refusal) -> bytes:
    """Empty where 3.1.1 has no return code, and the connection is just closed [MQTT-3.2.2-6]."""
    code = _CONNACK_CODES.get(refusal)
    return b"" if code is None else bytes((0x20, 2, 0, code))


def puback(packet_id: int) -> bytes:
    return _acknowledgement(0x40, 2, packet_id)


def pubrec(packet_id: int) -> bytes:
    return _acknowledgement(0x50, 2, packet_id)


def pubcomp(packet_id: int) -> bytes:
    return _acknowledgement(0x70, 2, packet_id)


def unsuback(packet_id: int) -> bytes:
    return _acknowledgement(0xB0, 2, packet_id)


def suback(packet_id: int, granted: Sequence[int | None]) -> bytes:
    """`granted` holds a QoS for each filter, or None for one that was refused."""
    codes = bytes(_SUBSCRIPTION_REFUSED if qos is None else qos for qos in granted)
    return _packet(0x90, packet_id.to_bytes(2) + codes)


def publish(topic: str, payload: bytes, qos: int, packet_id: int, *, retain: bool, duplicate: bool) -> bytes:
    name = topic.encode()
    body = b"".join((len(name).to_bytes(2), name, packet_id.to_bytes(2) if qos else b"", payload))
    return _packet(0x30 | duplicate << 3 | qos << 1 | retain, body)


def _packet(header: int, body: bytes) -> bytes:
    head, length = [header], len(body)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    head.append(length)
    return bytes(head) + body
