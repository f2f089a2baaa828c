"""MQTT 5 packets for `wire.Socket`. Paho writes and reads their properties, so none of this is the broker's code."""

from typing import NamedTuple

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from tests.broker.wire import field, packet, short


def section(kind, properties):
    """Bytes are taken as they are, for what Paho would refuse to write."""
    if isinstance(properties, bytes):
        return packet(0, properties)[1:]
    made = Properties(kind)
    for name, value in (properties or {}).items():
        setattr(made, name, value)
    return bytes(made.pack())


def connect(user, password, client_id="", clean=True, keep_alive=0, will=None, properties=None, of_will=None):
    flags = 2 * clean + 4 * bool(will) + 128 * (user is not None) + 64 * (password is not None)
    body = field("MQTT") + bytes([5, flags]) + short(keep_alive) + section(PacketTypes.CONNECT, properties)
    body += field(client_id) + (section(PacketTypes.WILLMESSAGE, of_will) if will else b"")
    return packet(0x10, body + b"".join(field(each) for each in (*(will or ()), user, password) if each is not None))


def publish(topic, payload, qos=1, packet_id=1, properties=None):
    head = field(topic) + (short(packet_id) if qos else b"")
    return packet(0x30 + 2 * qos, head + section(PacketTypes.PUBLISH, properties) + payload)


def subscribe(*filters, options=1, properties=None):
    wanted = b"".join(field(name) + bytes([options]) for name in filters)
    return packet(0x82, short(1) + section(PacketTypes.SUBSCRIBE, properties) + wanted)


def unsubscribe(*filters):
    return packet(0xA2, short(1) + b"\0" + b"".join(map(field, filters)))


def disconnect(code=0, **properties):
    return packet(0xE0, bytes([code]) + section(PacketTypes.DISCONNECT, properties))


class Answer(NamedTuple):
    kind: str
    codes: list[int]
    properties: dict
    resumed: bool

    @property
    def reason(self):
        return self.properties.get("ReasonString")


def read(encoded):
    assert encoded, "the connection was closed"
    kind = encoded[0] >> 4
    body = encoded[next(at for at in range(1, 5) if encoded[at] < 128) + 1 :]
    start = {PacketTypes.DISCONNECT: 1, PacketTypes.PUBACK: 3, PacketTypes.PUBREC: 3}.get(kind, 2)
    properties, length = Properties(kind).unpack(body[start:] or b"\0")
    listed = kind in (PacketTypes.SUBACK, PacketTypes.UNSUBACK)
    codes = list(body[start + length :] if listed else body[start - 1 : start] or b"\0")
    resumed = kind == PacketTypes.CONNACK and body[0] == 1
    return Answer(PacketTypes.Names[kind].upper(), codes, properties.json(), resumed)


def ask(client, *packets):
    return read(client.ask(*packets))


def signed_in(rig, login, **options):
    client = rig.socket()
    client.connack = ask(client, connect(*login, **options))
    assert client.connack.codes == [0], client.connack
    return client
