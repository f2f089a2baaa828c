"""What clients send, in terms that do not depend on the version of MQTT or on the transport."""

import enum

import msgspec


class Refusal(enum.Enum):
    """Why the broker turned something down. Each version of MQTT has its own codes for these, or none."""

    MALFORMED = enum.auto()
    PROTOCOL_ERROR = enum.auto()
    PROTOCOL_VERSION = enum.auto()
    CLIENT_ID = enum.auto()
    TOO_LARGE = enum.auto()
    BAD_CREDENTIALS = enum.auto()
    REVOKED = enum.auto()
    FORBIDDEN_WILL = enum.auto()
    FORBIDDEN_PUBLISH = enum.auto()
    CONNECT_TIMEOUT = enum.auto()
    KEEP_ALIVE = enum.auto()
    NOT_READING = enum.auto()
    TOO_MANY_CONNECTIONS = enum.auto()
    UNAVAILABLE = enum.auto()


class Publish(msgspec.Struct, frozen=True, gc=False):
    topic: str
    payload: bytes
    qos: int
    packet_id: int  # 0 at QoS 0 and in a will
    retain: bool


class Connect(msgspec.Struct, frozen=True, gc=False):
    client_id: str
    clean: bool
    keep_alive_s: int
    user_name: str | None
    password: bytes | None
    will: Publish | None

    def __repr__(self) -> str:
        return f"Connect(client_id={self.client_id!r})"  # the password must not reach a log


class PubAck(msgspec.Struct, frozen=True, gc=False):
    packet_id: int


class PubRel(msgspec.Struct, frozen=True, gc=False):
    packet_id: int


class Subscribe(msgspec.Struct, frozen=True, gc=False):
    packet_id: int
    filters: tuple[tuple[str, int], ...]  # each with the highest QoS wanted


class Unsubscribe(msgspec.Struct, frozen=True, gc=False):
    packet_id: int
    filters: tuple[str, ...]


class PingReq(msgspec.Struct, frozen=True, gc=False):
    pass


class Disconnect(msgspec.Struct, frozen=True, gc=False):
    pass


class Unreadable(msgspec.Struct, frozen=True, gc=False):
    """Where the stream stopped making sense. It is a value, not an exception, so the packets before it still count."""

    refusal: Refusal
    detail: str


Packet = Publish | Connect | PubAck | PubRel | Subscribe | Unsubscribe | PingReq | Disconnect | Unreadable
