"""Measure the broker of a real `cepaas serve`, with raw sockets, and print Markdown tables.

docs/subscribers.md explains the method.
"""

import argparse
import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from statistics import median

import uvloop

from benchmarks.rounds import BenchmarkError
from benchmarks.servers import Cepaas, Login, cepaas, mosquitto
from benchmarks.sockets import PATIENCE_SECONDS, Mqtt, fetch_token
from cepaas.open_files import make_room_for

FILTERS_PER_SESSION = 1000
EXPIRES_IN_MS = 1500
RETRY_SECONDS = 1


async def storm(attempts: Sequence[Callable[[], Awaitable[Mqtt]]]) -> tuple[float, int, list[Mqtt]]:
    """Seconds until the last of them has its CONNACK, and how many tries were cut off. All begin at once."""
    retries = 0

    async def insist(attempt: Callable[[], Awaitable[Mqtt]]) -> Mqtt:
        nonlocal retries
        while True:
            try:
                return await attempt()
            except (ConnectionError, EOFError):
                retries += 1
                await asyncio.sleep(RETRY_SECONDS)

    started = time.perf_counter()
    async with asyncio.timeout(PATIENCE_SECONDS):
        clients = await asyncio.gather(*map(insist, attempts))
    return time.perf_counter() - started, retries, clients


async def reconnect(server: Cepaas, devices: list[Login]) -> list[Mqtt]:
    """Returns the fleet, still connected."""
    tokens: dict[str, Login] = {}

    async def with_new_token(device: Login) -> Mqtt:
        token = tokens[device.user] = Login(device.user, await fetch_token(server.http_port, *device))
        return await Mqtt.connect(server.mqtt_port, *token)

    def attempts(port: int, logins: list[Login]) -> list[Callable[[], Awaitable[Mqtt]]]:
        return [partial(Mqtt.connect, port, *login) for login in logins]

    print(f"| {len(devices):,} devices connect at once | Seconds until all are in | Times Mosquitto's | Retries |")
    print("|---|---|---|---|")
    with mosquitto(devices) as port:
        peer_seconds, retries, fleet = await storm(attempts(port, devices))
        await asyncio.gather(*(client.leave() for client in fleet))
    print(f"| Mosquitto, with a password file | {peer_seconds:.2f} | 1.00 | {retries} |", flush=True)
    fleet = []
    for name, prepare in (
        ("with static secrets", lambda: attempts(server.mqtt_port, devices)),
        ("each first fetching a new token", lambda: [partial(with_new_token, device) for device in devices]),
        ("with tokens in hand", lambda: attempts(server.mqtt_port, list(tokens.values()))),
    ):
        await asyncio.gather(*(client.leave() for client in fleet))
        seconds, retries, fleet = await storm(prepare())
        print(f"| cepaas, {name} | {seconds:.2f} | {seconds / peer_seconds:.2f} | {retries} |", flush=True)
    return fleet


async def cut_off(server: Cepaas, fleet_size: int, rounds: int) -> None:
    """Each cause returns the moment from which its clock runs."""

    async def request(method: str, path: str, device: str) -> float:
        sent = time.time()
        await asyncio.to_thread(server.call, method, path.format(device))
        return sent

    print(f"\n| To the closed socket, beside {fleet_size:,} connections | Median, ms | Worst, ms |\n|---|---|---|")
    for name, cause in (
        ("Revocation", partial(request, "DELETE", "devices/{}")),
        ("Suspension", partial(request, "POST", "devices/{}/suspend")),
        ("Expiry", None),
    ):
        delays_ms = []
        for number in range(rounds):
            device = f"{name.lower()}-{number}"
            token = await fetch_token(server.http_port, *server.enroll(device))
            # Spread over a second, since the broker looks for expiries once a second.
            began = 0.0 if cause else server.shorten(token, EXPIRES_IN_MS + 1000 * number // rounds)
            client = await Mqtt.connect(server.mqtt_port, device, token)
            closing = asyncio.create_task(client.closed_at())
            began = await cause(device) if cause else began
            delays_ms.append((await closing - began) * 1000)
        print(f"| {name} | {median(delays_ms):.0f} | {max(delays_ms):.0f} |", flush=True)


async def deliver(server: Cepaas, events: int, rounds: int) -> None:
    key, falls = server.api_key(), f"{server.tenant}/complex/Fall"

    async def subscriber(name: str, filters: list[str], clean: bool = True) -> Mqtt:
        client = await Mqtt.connect(server.mqtt_port, name, key, clean)
        await client.subscribe(filters)
        return client

    async def rate(subscriptions: int, kept: bool = False, away: bool = False) -> float:
        others = [f"{server.tenant}/complex/Other{number}" for number in range(subscriptions - 1)]
        starts = range(0, len(others), FILTERS_PER_SESSION)
        idle = [await subscriber(f"idle-{at}", others[at : at + FILTERS_PER_SESSION]) for at in starts]
        reader = await subscriber("reader", [falls], clean=not kept)
        if away:
            await reader.leave()
        server.detect("Fall", events)
        if away:
            reader = await Mqtt.connect(server.mqtt_port, "reader", key, clean=False)
        seconds = await reader.receive(events)
        for client in (*idle, reader):
            await client.leave()
        await (await Mqtt.connect(server.mqtt_port, "reader", key)).leave()  # a clean start, to forget the session
        return events / seconds

    cases = {
        "10 subscriptions": partial(rate, 10),
        "10,000 subscriptions": partial(rate, 10_000),
        "10 subscriptions, a kept session": partial(rate, 10, kept=True),
        "10 subscriptions, a kept session's backlog": partial(rate, 10, kept=True, away=True),
    }
    measured = [[await case() for case in cases.values()] for _ in range(rounds)]
    rates = [median(column) for column in zip(*measured, strict=True)]
    print("\n| One subscriber at QoS 1 | Events a second | Times the first |\n|---|---|---|")
    for name, each in zip(cases, rates, strict=True):
        print(f"| {name} | {each:,.0f} | {each / rates[0]:.2f} |")


async def measure(options: argparse.Namespace) -> None:
    with cepaas() as server:
        fleet = await reconnect(server, server.import_devices(options.devices))
        await cut_off(server, len(fleet), options.rounds)
        await asyncio.gather(*(client.leave() for client in fleet))
        await deliver(server, options.events, options.rounds)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.broker", description=__doc__)
    parser.add_argument("--devices", type=int, default=5000)
    parser.add_argument("--events", type=int, default=20_000, help="in each round of deliveries")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    try:
        if make_room_for(2 * options.devices) < 2 * options.devices:
            raise BenchmarkError("the limit on open files is too low for so many devices: raise it with ulimit -n")
        uvloop.run(measure(options))
    except (BenchmarkError, OSError, EOFError) as error:
        print(f"error: {error!r}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
