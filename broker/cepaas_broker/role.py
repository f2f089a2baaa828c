"""The broker as a process."""

import asyncio
import contextlib
import signal

import uvloop

from cepaas.metrics import readiness
from cepaas.open_files import make_room_for
from cepaas.queue import open_producer
from cepaas.settings import Settings
from cepaas.store import Database, open_database
from cepaas_broker.broker import serving
from cepaas_broker.limits import PUBLISH_OVERHEAD_BYTES, Limits


def run(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT, then drain."""
    limits = Limits(
        connections_max=make_room_for(Limits().connections_max),
        packet_bytes_max=settings.payload_bytes_max + PUBLISH_OVERHEAD_BYTES,
    )
    with contextlib.closing(open_database(settings.database_url)) as database:
        uvloop.run(_serve(settings, limits, database))


async def _serve(settings: Settings, limits: Limits, database: Database) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with serving(settings, limits, database, open_producer(settings)):
        with readiness.serving(settings, "broker"):
            await stop.wait()
