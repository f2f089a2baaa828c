"""A client that sends exactly the bytes a test gives it. It shares no code with the broker's codec."""

import socket
import struct
from typing import NamedTuple

from tests.support import PATIENCE_SECONDS

PINGREQ, PINGRESP, DISCONNECT = b"\xc0\x00", b"\xd0\x00", b"\xe0\x00"
ACCEPTED, RESUMED = b"\x20\x02\x00\x00", b"\x20\x02\x01\x00"
CLOSED = b""
REFUSED = 0x80


def short(number):
    return struct.pack("!H", number)


def field(value):
    value = value.encode() if isinstance(value, str) else value
    return short(len(value)) + value


def head(first, length):
    digits = []
    while True:
        length, digit = divmod(length, 128)
        digits.append(digit + 128 if length else digit)
        if not length:
            return bytes([first, *digits])


def packet(first, body):
    return head(first, len(body)) + body


def connect(user, password, client_id="", clean=True, keep_alive=0, will=None, will_flags=0, level=4, name="MQTT"):
    flags = 2 * clean + 4 * bool(will) + will_flags + 128 * (user is not None) + 64 * (password is not None)
    fields = [each for each in (client_id, *(will or ()), user, password) if each is not None]
    return packet(0x10, field(name) + bytes([level, flags]) + short(keep_alive) + b"".join(map(field, fields)))


def publish(topic, payload, qos=1, packet_id=1, retain=False, dup=False):
    return packet(0x30 + 8 * dup + 2 * qos + retain, field(topic) + (short(packet_id) if qos else b"") + payload)


def subscribe(*filters, packet_id=1):
    return packet(0x82, short(packet_id) + b"".join(field(name) + bytes([qos]) for name, qos in filters))


def unsubscribe(*filters, packet_id=1):
    return packet(0xA2, short(packet_id) + b"".join(map(field, filters)))


def puback(packet_id):
    return packet(0x40, short(packet_id))


def pubrec(packet_id):
    return packet(0x50, short(packet_id))


def pubrel(packet_id):
    return packet(0x62, short(packet_id))


def pubcomp(packet_id):
    return packet(0x70, short(packet_id))


def refusal(code):
    return bytes([0x20, 2, 0, code])


class Received(NamedTuple):
    topic: str
    payload: bytes
    qos: int
    packet_id: int | None
    retain: bool
    dup: bool


class Socket:
    def __init__(self, port, tls=None):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self._stream = self.socket.makefile("rb")

    def send(self, *packets):
        self.socket.sendall(b"".join(packets))
        return self

    def read(self):
        """The next packet, or CLOSED."""
        return b"".join(self._read())

    def ask(self, *packets):
        return self.send(*packets).read()

    def subscribe(self, *filters, qos=1):
        """The SUBACK's return codes."""
        self.send(subscribe(*((name, qos) for name in filters)))
        start, body = self._read()
        assert start[0] == 0x90
        return list(body[2:])

    def message(self, acknowledge=True):
        start, body = self._read()
        assert start[:1] and start[0] >> 4 == 3, f"expected PUBLISH, got {start + body!r}"
        qos, end = start[0] >> 1 & 3, 2 + struct.unpack_from("!H", body)[0]
        packet_id = struct.unpack_from("!H", body, end)[0] if qos else None
        if qos and acknowledge:
            self.send(puback(packet_id))
        payload = body[end + 2 * bool(qos) :]
        return Received(body[2:end].decode(), payload, qos, packet_id, bool(start[0] & 1), bool(start[0] & 8))

    def has_nothing_waiting(self):
        """Twice, since what the broker owes may leave just after the first answer."""
        return self.ask(PINGREQ) == PINGRESP and self.ask(PINGREQ) == PINGRESP

    def leave(self):
        """Returns once the broker has ended the connection."""
        self.send(DISCONNECT)
        while self.read() != CLOSED:
            pass
        self.close()

    def close(self):
        self._stream.close()
        self.socket.close()

    def _read(self):
        try:
            start = self._stream.read(2)
            while len(start) > 1 and start[-1] > 127:
                start += self._stream.read(1)
            return start, self._stream.read(sum((digit & 127) << 7 * place for place, digit in enumerate(start[1:])))
        except ConnectionResetError:
            return CLOSED, b""
