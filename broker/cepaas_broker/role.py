"""The broker as a process."""

import asyncio
import contextlib
import resource
import signal

import uvloop

from cepaas.metrics import readiness
from cepaas.queue import open_producer
from cepaas.settings import Settings
from cepaas.store import Database, open_database
from cepaas_broker.broker import serving
from cepaas_broker.limits import PUBLISH_OVERHEAD_BYTES, Limits

_FILES_BESIDE_SOCKETS = 256


def run(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT, then drain."""
    limits = Limits(
        connections_max=_make_room_for(Limits().connections_max),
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


def _make_room_for(connections: int) -> int:
    """Raise the limit on open files, which is often 1,024, and return how many connections it leaves room for."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return connections
    wanted = connections + _FILES_BESIDE_SOCKETS
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if allowed > soft:
        with contextlib.suppress(ValueError, OSError):  # macOS has a ceiling below the hard limit that it reports
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
            soft = allowed
    return min(connections, max(soft - _FILES_BESIDE_SOCKETS, soft // 2))
