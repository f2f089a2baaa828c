"""The data types that MQTT packets are made of (MQTT 5, section 1.5)."""

from cepaas_broker.wire.packets import Refusal


class WireError(Exception):
    def __init__(self, detail: str, refusal: Refusal = Refusal.MALFORMED) -> None:
        super().__init__(detail)
        self.refusal = refusal


class Fields:
    """Reads a packet's body from left to right."""

    __slots__ = ("_body", "offset")

    def __init__(self, body: bytes, offset: int = 0) -> None:
        self._body = body
        self.offset = offset

    def remain(self) -> bool:
        return self.offset < len(self._body)

    def take(self, count: int) -> bytes:
        start, self.offset = self.offset, self.offset + count
        if self.offset > len(self._body):
            raise WireError("the packet ends inside a field")
        return self._body[start : self.offset]

    def byte(self) -> int:
        return self.take(1)[0]

    def short(self) -> int:
        return int.from_bytes(self.take(2))

    def long(self) -> int:
        return int.from_bytes(self.take(4))

    def variable(self) -> int:
        number, self.offset = read_variable(self._body, self.offset)
        if not self.offset:
            raise WireError("the packet ends inside a field")
        return number

    def binary(self) -> bytes:
        return self.take(self.short())

    def text(self) -> str:
        return read_text(self.binary())

    def pair(self) -> tuple[str, str]:
        return self.text(), self.text()

    def packet_id(self) -> int:
        if packet_id := self.short():
            return packet_id
        raise WireError("packet id 0")


def read_text(raw: bytes) -> str:
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        raise WireError("a string is not UTF-8") from None
    if "\0" in text:
        raise WireError("a string holds U+0000")
    return text


def read_variable(data: bytes, offset: int) -> tuple[int, int]:
    """A variable byte integer and the offset after it, or (0, 0) if it is cut short."""
    number = shift = 0
    for byte in data[offset : offset + 4]:
        number |= (byte & 127) << shift
        offset += 1
        if byte < 128:
            return number, offset
        shift += 7
    if shift == 28:
        raise WireError("a length runs past four bytes")
    return 0, 0


def with_length(body: bytes) -> bytes:
    """The body after its length as a variable byte integer."""
    digits, length = [], len(body)
    while length > 127:
        digits.append(length & 127 | 128)
        length >>= 7
    digits.append(length)
    return bytes(digits) + body
