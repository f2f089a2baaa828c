"""The sockets that the broker listens on, and the authorities whose certificates the MQTT port accepts."""

import asyncio
import os
import ssl
from functools import partial

from cepaas import tls
from cepaas.settings import Settings, SetupError
from cepaas_broker.channel import Entrance
from cepaas_broker.client import Client
from cepaas_broker.connection import Connection
from cepaas_broker.shared import Shared

_ACCEPT_BACKLOG = 8192  # a fleet reconnects all at once


def mqtt_context(settings: Settings) -> ssl.SSLContext | None:
    """It trusts no authority until `Credentials` adds the tenants'."""
    context = tls.server_context(settings)
    if context and settings.mutual_tls != "off":
        context.verify_mode = ssl.CERT_REQUIRED if settings.mutual_tls == "required" else ssl.CERT_OPTIONAL
    return context


async def listen_for_mqtt(settings: Settings, shared: Shared, context: ssl.SSLContext | None) -> asyncio.Server:
    entrance = Entrance(context, proxy_protocol=settings.mqtt_proxy_protocol, proxies=settings.trusted_proxies)
    return await _listen(shared, entrance, settings.host, settings.mqtt_port, "--mqtt-port")


async def listen_for_websocket(settings: Settings, shared: Shared, port: int) -> asyncio.Server:
    """This port asks for no certificate, since a browser would pass the question on to its user."""
    entrance = Entrance(tls.server_context(settings), websocket=True, proxies=settings.trusted_proxies)
    return await _listen(shared, entrance, settings.host, port, "--websocket-port")


async def _listen(shared: Shared, entrance: Entrance, host: str, port: int, flag: str) -> asyncio.Server:
    new_connection = partial(Connection, shared.limits, entrance, partial(Client, shared))
    try:
        return await asyncio.get_running_loop().create_server(new_connection, host, port, backlog=_ACCEPT_BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise SetupError(f"cannot listen for MQTT on {host}:{port} ({cause}): change {flag} or --host") from error
