"""MQTT 5's properties (section 2.2.2): their types, where a client may use each, and the values that they may take."""

import enum
from collections.abc import Callable, Mapping
from typing import Any

from cepaas_broker.limits import PROPERTIES_PER_PACKET_MAX
from cepaas_broker.wire.fields import Fields, WireError
from cepaas_broker.wire.packets import Refusal


class Property(enum.IntEnum):
    PAYLOAD_FORMAT = 0x01
    MESSAGE_EXPIRY = 0x02
    CONTENT_TYPE = 0x03
    RESPONSE_TOPIC = 0x08
    CORRELATION_DATA = 0x09
    SUBSCRIPTION_IDENTIFIER = 0x0B
    SESSION_EXPIRY = 0x11
    ASSIGNED_CLIENT_ID = 0x12
    AUTHENTICATION_METHOD = 0x15
    AUTHENTICATION_DATA = 0x16
    REQUEST_PROBLEM_INFORMATION = 0x17
    WILL_DELAY = 0x18
    REQUEST_RESPONSE_INFORMATION = 0x19
    SERVER_REFERENCE = 0x1C
    REASON_STRING = 0x1F
    RECEIVE_MAXIMUM = 0x21
    TOPIC_ALIAS_MAXIMUM = 0x22
    TOPIC_ALIAS = 0x23
    MAXIMUM_QOS = 0x24
    USER_PROPERTY = 0x26
    MAXIMUM_PACKET_SIZE = 0x27
    SUBSCRIPTION_IDENTIFIERS_AVAILABLE = 0x29
    SHARED_SUBSCRIPTIONS_AVAILABLE = 0x2A


Readers = Mapping[int, Callable[[Fields], Any]]

IN_UNSUBSCRIBE: Readers = {Property.USER_PROPERTY: Fields.pair}
IN_SUBSCRIBE: Readers = {**IN_UNSUBSCRIBE, Property.SUBSCRIPTION_IDENTIFIER: Fields.variable}
IN_ACKNOWLEDGEMENT: Readers = {**IN_UNSUBSCRIBE, Property.REASON_STRING: Fields.text}
IN_DISCONNECT: Readers = {
    **IN_ACKNOWLEDGEMENT,
    Property.SESSION_EXPIRY: Fields.long,
    Property.SERVER_REFERENCE: Fields.text,
}
IN_CONNECT: Readers = {
    Property.SESSION_EXPIRY: Fields.long,
    Property.AUTHENTICATION_METHOD: Fields.text,
    Property.AUTHENTICATION_DATA: Fields.binary,
    Property.REQUEST_PROBLEM_INFORMATION: Fields.byte,
    Property.REQUEST_RESPONSE_INFORMATION: Fields.byte,
    Property.RECEIVE_MAXIMUM: Fields.short,
    Property.TOPIC_ALIAS_MAXIMUM: Fields.short,
    Property.USER_PROPERTY: Fields.pair,
    Property.MAXIMUM_PACKET_SIZE: Fields.long,
}
_IN_MESSAGE: Readers = {
    Property.PAYLOAD_FORMAT: Fields.byte,
    Property.MESSAGE_EXPIRY: Fields.long,
    Property.CONTENT_TYPE: Fields.text,
    Property.RESPONSE_TOPIC: Fields.text,
    Property.CORRELATION_DATA: Fields.binary,
    Property.USER_PROPERTY: Fields.pair,
}
IN_WILL: Readers = {**_IN_MESSAGE, Property.WILL_DELAY: Fields.long}
IN_PUBLISH: Readers = {**_IN_MESSAGE, Property.TOPIC_ALIAS: Fields.short}

_VALID: Mapping[int, Callable[[Any], bool]] = {
    Property.PAYLOAD_FORMAT: lambda flag: flag <= 1,
    Property.REQUEST_PROBLEM_INFORMATION: lambda flag: flag <= 1,
    Property.REQUEST_RESPONSE_INFORMATION: lambda flag: flag <= 1,
    Property.RECEIVE_MAXIMUM: bool,
    Property.MAXIMUM_PACKET_SIZE: bool,
    Property.RESPONSE_TOPIC: lambda topic: "+" not in topic and "#" not in topic,
}
# CONNACK has told the client of the first two.
_UNSUPPORTED: Mapping[int, tuple[str, Refusal]] = {
    Property.TOPIC_ALIAS: ("topic aliases are not supported", Refusal.TOPIC_ALIAS),
    Property.SUBSCRIPTION_IDENTIFIER: ("subscription identifiers are not supported", Refusal.SUBSCRIPTION_IDENTIFIER),
    Property.AUTHENTICATION_METHOD: ("sign in with a password or a certificate", Refusal.AUTHENTICATION_METHOD),
    Property.AUTHENTICATION_DATA: ("sign in with a password or a certificate", Refusal.AUTHENTICATION_METHOD),
}


def read_properties(fields: Fields, readers: Readers) -> dict[int, Any]:
    """Of user properties, which may repeat and which the broker has no use for, only the last is kept."""
    section = Fields(fields.take(fields.variable()))
    found: dict[int, Any] = {}
    count = 0
    while section.remain():
        key = section.byte()
        if key not in readers:
            raise WireError(f"property {key:#04x} does not belong in this packet")
        value = readers[key](section)
        if key in _UNSUPPORTED:
            raise WireError(*_UNSUPPORTED[key])
        if key in found and key != Property.USER_PROPERTY:
            raise WireError(f"the property {Property(key).name} comes twice", Refusal.PROTOCOL_ERROR)
        if key in _VALID and not _VALID[key](value):
            raise WireError(f"the property {Property(key).name} may not have this value", Refusal.PROTOCOL_ERROR)
        found[key] = value
        count += 1
        if count > PROPERTIES_PER_PACKET_MAX:
            raise WireError(f"more than {PROPERTIES_PER_PACKET_MAX} properties in one packet", Refusal.TOO_LARGE)
    return found
