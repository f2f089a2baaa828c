"""Reads the bodies of MQTT 3.1.1 packets. Bracketed numbers name the specification's normative statements."""

from cepaas_broker.limits import FILTERS_PER_PACKET_MAX
from cepaas_broker.wire.packets import (
    Connect,
    Disconnect,
    Packet,
    PingReq,
    PubAck,
    Publish,
    PubRel,
    Refusal,
    Subscribe,
    Unsubscribe,
)

# First bytes, with the flags that section 2.2.2 fixes for each type.
CONNECT = 0x10
PUBLISH = 0x30
_PUBACK = 0x40
_PUBREL = 0x62
_SUBSCRIBE = 0x82
_UNSUBSCRIBE = 0xA2
_PINGREQ = 0xC0
_DISCONNECT = 0xE0


class WireError(Exception):
    def __init__(self, detail: str, refusal: Refusal = Refusal.MALFORMED) -> None:
        super().__init__(detail)
        self.refusal = refusal


def decode_publish(header: int, data: bytes, start: int, end: int) -> Publish:
    """Every reading passes here, so this works on offsets into the read buffer rather than through `_Fields`."""
    if end - start < 2:
        raise WireError("PUBLISH has no topic")
    qos = header >> 1 & 3
    topic_end = start + 2 + (data[start] << 8 | data[start + 1])
    payload_start = topic_end + 2 if qos else topic_end
    if payload_start > end:
        raise WireError("PUBLISH ends inside its topic or packet id")
    if qos:
        packet_id = data[topic_end] << 8 | data[topic_end + 1]
        if qos == 3 or not packet_id:
            raise WireError("PUBLISH has QoS 3 or packet id 0")  # [MQTT-3.3.1-4], [MQTT-2.3.1-1]
    elif header & 0x08:
        raise WireError("PUBLISH has DUP set at QoS 0")  # [MQTT-3.3.1-2]
    else:
        packet_id = 0
    return Publish(_text(data[start + 2 : topic_end]), data[payload_start:end], qos, packet_id, header & 1 == 1)


def decode_control(header: int, body: bytes) -> Packet:
    """Any packet but PUBLISH."""
    fields = _Fields(body)
    packet: Packet
    if header == _PUBACK:
        packet = PubAck(fields.packet_id())
    elif header == _PUBREL:
        packet = PubRel(fields.packet_id())
    elif header == _PINGREQ:
        packet = PingReq()
    elif header == CONNECT:
        packet = _connect(fields)
    elif header == _SUBSCRIBE:
        packet = _subscribe(fields)
    elif header == _UNSUBSCRIBE:
        packet = _unsubscribe(fields)
    elif header == _DISCONNECT:
        packet = Disconnect()
    else:
        # PUBREC and PUBCOMP land here too: they answer QoS 2, and the broker sends nothing above QoS 1.
        raise WireError(f"a client may not send a packet that starts with {header:#04x}")
    if fields.remain():
        raise WireError("bytes follow the packet's last field")
    return packet


class _Fields:
    __slots__ = ("_body", "_offset")

    def __init__(self, body: bytes) -> None:
        self._body = body
        self._offset = 0

    def remain(self) -> bool:
        return self._offset < len(self._body)

    def take(self, count: int) -> bytes:
        start, self._offset = self._offset, self._offset + count
        if self._offset > len(self._body):
            raise WireError("the packet ends inside a field")
        return self._body[start : self._offset]

    def byte(self) -> int:
        return self.take(1)[0]

    def short(self) -> int:
        return int.from_bytes(self.take(2))

    def binary(self) -> bytes:
        return self.take(self.short())

    def text(self) -> str:
        return _text(self.binary())

    def packet_id(self) -> int:
        if packet_id := self.short():
            return packet_id
        raise WireError("packet id 0")  # [MQTT-2.3.1-1]


def _text(raw: bytes) -> str:
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        raise WireError("a string is not UTF-8") from None  # [MQTT-1.5.3-1]
    if "\0" in text:
        raise WireError("a string holds U+0000")  # [MQTT-1.5.3-2]
    return text


def _connect(fields: _Fields) -> Connect:
    name, level = fields.text(), fields.byte()
    if name not in ("MQTT", "MQIsdp"):  # the latter is MQTT 3.1, which deserves a CONNACK
        raise WireError("the protocol name is not MQTT")
    if (name, level) != ("MQTT", 4):
        raise WireError(f"protocol level {level}; use MQTT 3.1.1 (level 4)", Refusal.PROTOCOL_VERSION)

    flags, keep_alive_s = fields.byte(), fields.short()
    has_user_name, has_password, has_will = flags & 0x80, flags & 0x40, flags & 0x04
    will_retain, will_qos = bool(flags & 0x20), flags >> 3 & 3
    if flags & 0x01:
        raise WireError("CONNECT sets its reserved flag")  # [MQTT-3.1.2-3]
    if will_qos == 3 or (not has_will and (will_qos or will_retain)):
        raise WireError("CONNECT's will flags contradict each other")  # [MQTT-3.1.2-13] to [MQTT-3.1.2-15]
    if has_password and not has_user_name:
        raise WireError("CONNECT has a password but no user name; any user name will do")  # [MQTT-3.1.2-22]

    client_id = fields.text()
    will = Publish(fields.text(), fields.binary(), will_qos, 0, will_retain) if has_will else None
    user_name = fields.text() if has_user_name else None
    password = fields.binary() if has_password else None
    return Connect(client_id, bool(flags & 0x02), keep_alive_s, user_name, password, will)


def _subscribe(fields: _Fields) -> Subscribe:
    packet_id = fields.packet_id()
    filters = [(fields.text(), fields.byte())]  # at least one [MQTT-3.8.3-3]
    while fields.remain():
        filters.append((fields.text(), fields.byte()))
        _check_count(len(filters))
    if any(qos > 2 for _, qos in filters):
        raise WireError("SUBSCRIBE asks for a QoS above 2")
    return Subscribe(packet_id, tuple(filters))


def _unsubscribe(fields: _Fields) -> Unsubscribe:
    packet_id = fields.packet_id()
    filters = [fields.text()]  # at least one [MQTT-3.10.3-2]
    while fields.remain():
        filters.append(fields.text())
        _check_count(len(filters))
    return Unsubscribe(packet_id, tuple(filters))


def _check_count(filters: int) -> None:
    if filters > FILTERS_PER_PACKET_MAX:
        raise WireError(f"more than {FILTERS_PER_PACKET_MAX} topic filters in one packet", Refusal.TOO_LARGE)
