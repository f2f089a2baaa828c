"""A patient's gateway as the server meets it: it trades its secret for an OAuth token, then publishes over MQTT."""

import asyncio
import json
import socket
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import aiomqtt
import httpx

from cepaas_simulator.vitals import Reading

TOKEN_SHARE_USED = 0.9  # the broker drops a connection when its token expires, so change tokens before then


class GatewayError(Exception):
    """The server refused the gateway, or went away."""


@dataclass(frozen=True, kw_only=True)
class Gateway:
    http_url: str
    mqtt_host: str
    mqtt_port: int
    tenant: str
    device: str
    client_id: str
    client_secret: str = field(repr=False)

    async def send(self, readings: Iterable[Reading], on_generated: Callable[[Reading], None]) -> None:
        """Publish each reading at its offset from the first connection, at QoS 1. `on_generated` hears first."""
        upcoming = iter(readings)
        reading = next(upcoming, None)
        start = None
        try:
            while reading:
                token, lifetime_seconds = await self._token()
                renew_at = time.monotonic() + lifetime_seconds * TOKEN_SHARE_USED
                async with self._connect(token) as client:
                    start = start or time.monotonic()
                    while reading and time.monotonic() < renew_at:
                        _honour_cancellation()
                        due = start + reading.offset_ms / 1000
                        await asyncio.sleep(min(due, renew_at) - time.monotonic())
                        if due < renew_at:
                            on_generated(reading)
                            topic = f"{self.tenant}/raw/{self.device}/{reading.stream}"
                            await client.publish(topic, json.dumps(reading.data), qos=1)
                            reading = next(upcoming, None)
        except (aiomqtt.MqttError, httpx.TransportError) as error:
            raise GatewayError(f"gateway {self.device} has no connection to the server: {error}") from error

    async def check_in(self, **report: object) -> None:
        token, _ = await self._token()
        path, headers = f"/api/v1/tenants/{self.tenant}/check-ins", {"Authorization": f"Bearer {token}"}
        async with self._http() as http:
            answer = await http.post(path, json=report, headers=headers)
        if answer.is_error:
            raise GatewayError(f"gateway {self.device} could not check in: {answer.status_code} {answer.text}")

    def _http(self) -> httpx.AsyncClient:
        verify = not self.http_url.startswith("http:")  # plain HTTP need not load the authorities, which is slow
        return httpx.AsyncClient(base_url=self.http_url, trust_env=False, timeout=30, verify=verify)

    async def _token(self) -> tuple[str, float]:
        async with self._http() as http:
            answer = await http.post(
                "/oauth/token", data={"grant_type": "client_credentials"}, auth=(self.client_id, self.client_secret)
            )
        if answer.is_error:
            raise GatewayError(f"gateway {self.device} was refused a token: {answer.status_code} {answer.text}")
        grant = answer.json()
        return grant["access_token"], grant["expires_in"]

    def _connect(self, token: str) -> aiomqtt.Client:
        no_delay = (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # waiting to fill a segment would show up as latency
        return aiomqtt.Client(
            self.mqtt_host, self.mqtt_port, username=self.device, password=token, socket_options=[no_delay]
        )


def _honour_cancellation() -> None:
    """aiomqtt waits with `asyncio.wait_for`, which in Python 3.11 loses a cancellation that comes with the answer."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
