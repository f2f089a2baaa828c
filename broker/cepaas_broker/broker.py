"""Puts the broker's parts together, and takes them apart in the order that loses nothing."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from functools import partial

from cepaas.queue import Appender, Producer
from cepaas.settings import Settings, SetupError
from cepaas.store import Database
from cepaas_broker.client import Client, Shared
from cepaas_broker.connection import LAST_REPLIES_WAIT_S, LINGER_S, Connection
from cepaas_broker.credentials import Credentials
from cepaas_broker.events import EventFeed
from cepaas_broker.ingest import Ingest
from cepaas_broker.limits import Limits
from cepaas_broker.listening import Listener
from cepaas_broker.receipts import Receipts
from cepaas_broker.roster import Roster
from cepaas_broker.sessions import Sessions

LAST_DELIVERIES_WAIT_S = 2.0
_ACCEPT_BACKLOG = 4096  # a fleet reconnects all at once


@contextlib.asynccontextmanager
async def serving(settings: Settings, limits: Limits, database: Database, producer: Producer) -> AsyncIterator[Shared]:
    """Serve MQTT for as long as the block lasts, then drain. If a background task fails, the block is cancelled."""
    loop = asyncio.get_running_loop()
    async with contextlib.AsyncExitStack() as stack:
        appender = Appender(producer)
        await appender.start()
        stack.push_async_callback(appender.close)
        credentials = stack.enter_context(contextlib.closing(Credentials(database)))
        access_bell = stack.enter_context(contextlib.closing(Listener(settings, "access")))
        events_bell = stack.enter_context(contextlib.closing(Listener(settings, "events")))

        receipts = Receipts(appender, await appender.receipts())
        roster = Roster(limits, receipts, loop.time())
        shared = Shared(limits, credentials, Ingest(appender), receipts, roster, Sessions(limits))
        feed = EventFeed(database, settings.folder("broker") / "published.json", shared.sessions, events_bell)
        server = stack.enter_context(contextlib.closing(await _listen(settings, shared)))

        async with asyncio.TaskGroup() as tasks:
            ticking = tasks.create_task(shared.ingest.tick(settings.tick_ms / 1000))
            watching = tasks.create_task(credentials.watch(access_bell))
            expiring = tasks.create_task(_expire_sessions(roster, min(limits.session_expiry_s, 60)))
            feeding = tasks.create_task(feed.run())

            yield shared

            ticking.cancel()
            server.close()
            feed.stop()
            await feeding
            await _dismiss(shared.clients)
            watching.cancel()
            expiring.cancel()


async def _listen(settings: Settings, shared: Shared) -> asyncio.Server:
    new_connection = partial(Connection, shared.limits, partial(Client, shared))
    host, port = settings.host, settings.mqtt_port
    try:
        return await asyncio.get_running_loop().create_server(new_connection, host, port, backlog=_ACCEPT_BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise SetupError(f"cannot listen for MQTT on {host}:{port} ({cause}): change --mqtt-port or --host") from error


async def _expire_sessions(roster: Roster, interval_s: float) -> None:
    while True:
        await asyncio.sleep(interval_s)
        roster.expire(asyncio.get_running_loop().time())


async def _dismiss(clients: set[Client]) -> None:
    await _until(lambda: not any(client.awaits_deliveries for client in clients), LAST_DELIVERIES_WAIT_S)
    for client in list(clients):
        client.dismiss()
    await _until(lambda: not clients, LAST_REPLIES_WAIT_S + LINGER_S)


async def _until(condition: Callable[[], bool], patience_s: float) -> None:
    loop = asyncio.get_running_loop()
    deadline_s = loop.time() + patience_s
    while not condition() and loop.time() < deadline_s:  # noqa: ASYNC110 - once, at shutdown, over many clients
        await asyncio.sleep(0.01)
