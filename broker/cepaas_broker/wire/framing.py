"""Cuts one connection's byte stream into packets, wherever the reads happened to end."""

from cepaas_broker.limits import Limits
from cepaas_broker.wire.decoding import CONNECT, MQTT5_START, PUBLISH, decode_control, decode_publish
from cepaas_broker.wire.fields import WireError, read_variable
from cepaas_broker.wire.packets import Packet, Refusal, Unreadable


class Framer:
    __slots__ = ("_bytes_max", "_expects_connect", "_limits", "_missing", "_mqtt5", "_partial")

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._bytes_max = limits.connect_bytes_max
        self._expects_connect = True
        self._mqtt5 = False
        self._partial = bytearray()
        self._missing = 0  # bytes that the partial packet is known to lack

    def feed(self, data: bytes) -> list[Packet]:
        """The packets that `data` completes. If the last is `Unreadable`, the framer must not be fed again."""
        if self._partial:
            self._partial += data
            self._missing -= len(data)
            if self._missing > 0:
                return []  # so a large packet is parsed once, not once for each read
            data = bytes(self._partial)
            self._partial.clear()

        packets: list[Packet] = []
        try:
            rest = self._split(data, packets)
        except WireError as error:
            packets.append(Unreadable(error.refusal, str(error), self._mqtt5))
        else:
            if rest < len(data):
                self._partial += data[rest:]
        return packets

    def _split(self, data: bytes, packets: list[Packet]) -> int:
        """Append every whole packet, and return the offset of what is left."""
        offset, size = 0, len(data)
        self._missing = 0
        while offset + 1 < size:
            header, length, start = data[offset], data[offset + 1], offset + 2
            if self._expects_connect and header != CONNECT:
                raise WireError("the first packet must be CONNECT", Refusal.PROTOCOL_ERROR)
            if length > 127:
                length, start = read_variable(data, offset + 1)
                if not start:
                    break
            end = start + length
            if end - offset > self._bytes_max:  # refused on its header, before any of it is buffered
                raise WireError(f"a packet of {end - offset} bytes; the limit is {self._bytes_max}", Refusal.TOO_LARGE)
            if end > size:
                self._missing = end - size
                break
            if header & 0xF0 == PUBLISH:
                packets.append(decode_publish(header, data, start, end, self._mqtt5))
            else:
                if self._expects_connect:
                    self._mqtt5 = data.startswith(MQTT5_START, start, end)
                packets.append(decode_control(header, data[start:end], self._mqtt5))
                self._expects_connect = False
                self._bytes_max = self._limits.packet_bytes_max
            offset = end
        return offset
