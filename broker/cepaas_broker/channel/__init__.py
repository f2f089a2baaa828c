"""What may lie between a socket and MQTT: a proxy's header, TLS and WebSocket. Like the codec, it is free of I/O."""

from cepaas_broker.channel.layer import BadCertificate, Broken, Origin
from cepaas_broker.channel.stack import Channel, Entrance

__all__ = ["BadCertificate", "Broken", "Channel", "Entrance", "Origin"]
