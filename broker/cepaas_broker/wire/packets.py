"""What clients send, in terms that do not depend on the version of MQTT or on the transport."""

import enum
from typing import NamedTuple

import msgspec

NO_PACKET_LIMIT = 2**32 - 1


class Refusal(enum.Enum):
    """Why the broker turned something down. Each version of MQTT has its own codes for these, or none."""

    MALFORMED = enum.auto()
    PROTOCOL_ERROR = enum.auto()
    PROTOCOL_VERSION = enum.auto()
    CLIENT_ID = enum.auto()
    TOO_LARGE = enum.auto()
    BAD_CREDENTIALS = enum.auto()
    BAD_CERTIFICATE = enum.auto()
    REVOKED = enum.auto()
    NOT_AUTHORIZED = enum.auto()
    PAYLOAD_SIZE = enum.auto()
    QOS = enum.auto()
    QUOTA = enum.auto()
    AUTHENTICATION_METHOD = enum.auto()
    TOPIC_ALIAS = enum.auto()
    SHARED_SUBSCRIPTION = enum.auto()
    SUBSCRIPTION_IDENTIFIER = enum.auto()
    TAKEN_OVER = enum.auto()
    SHUTTING_DOWN = enum.auto()
    CONNECT_TIMEOUT = enum.auto()
    KEEP_ALIVE = enum.auto()
    NOT_READING = enum.auto()
    TOO_MANY_CONNECTIONS = enum.auto()
    UNAVAILABLE = enum.auto()


class Refused(Exception):
    """Ends the conversation. The message is for the client, as well as for the log."""

    def __init__(self, refusal: Refusal, detail: str) -> None:
        super().__init__(detail)
        self.refusal = refusal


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
    expiry_s: float  # how long the session is to outlive the connection
    mqtt5: bool = False
    will_delay_s: int = 0
    receive_max: int = 65_535
    packet_bytes_max: int = NO_PACKET_LIMIT
    wants_reasons: bool = True

    def __repr__(self) -> str:
        return f"Connect(client_id={self.client_id!r})"  # the password must not reach a log


class PubAck(msgspec.Struct, frozen=True, gc=False):
    packet_id: int
    accepted: bool = True


class PubRel(msgspec.Struct, frozen=True, gc=False):
    packet_id: int


class Wanted(NamedTuple):
    topic_filter: str
    qos: int  # the highest
    retain_handling: int = 0
    retain_as_published: bool = False


class Subscribe(msgspec.Struct, frozen=True, gc=False):
    packet_id: int
    filters: tuple[Wanted, ...]


class Unsubscribe(msgspec.Struct, frozen=True, gc=False):
    packet_id: int
    filters: tuple[str, ...]


class PingReq(msgspec.Struct, frozen=True, gc=False):
    pass


class Disconnect(msgspec.Struct, frozen=True, gc=False):
    keeps_will: bool = False
    expiry_s: int | None = None  # in place of CONNECT's


class Unreadable(msgspec.Struct, frozen=True, gc=False):
    """Where the stream stopped making sense. It is a value, not an exception, so the packets before it still count."""

    refusal: Refusal
    detail: str
    mqtt5: bool = False


Packet = Publish | Connect | PubAck | PubRel | Subscribe | Unsubscribe | PingReq | Disconnect | Unreadable
