"""Runs each role in a child process, restarts one that dies, and stops them in order."""

import logging
import signal
import socket
from multiprocessing.connection import wait

from cepaas.metrics import exposition, readiness
from cepaas.server import network
from cepaas.server.child import STOP_SIGNALS, Child
from cepaas.settings import RoleName, Settings, SetupError

# The engine goes before the broker, so that subscribers still get the events of the readings that it drains.
STOP_ORDER: tuple[RoleName, ...] = ("core", "engine", "broker")
LOOK_SECONDS = 0.02  # while a role does not serve
IDLE_SECONDS = 1  # a death is seen at once, unless the role's own child has kept its pipe open

log = logging.getLogger(__name__)


def supervise(settings: Settings) -> int:
    """Return 0 after a clean stop, and 1 if a role had to be killed. Raises SetupError if one cannot start."""
    try:
        exposition.share(settings, "serve")
    except OSError as error:
        raise SetupError(f"cannot write in {settings.data}: {error.strerror}") from error
    asked, ask = socket.socketpair()
    children: list[Child] = []
    with asked, ask:
        for request in STOP_SIGNALS:
            signal.signal(request, lambda *_: ask.send(b"\0"))
        try:
            children.extend(Child(settings, role) for role in STOP_ORDER)
            _watch(settings, asked, children)
            log.info("Stopping")
        finally:
            drained = [child.stop() for child in children]
            for request in STOP_SIGNALS:
                signal.signal(request, signal.SIG_IGN)
    return 0 if all(drained) else 1


def _watch(settings: Settings, asked: socket.socket, children: list[Child]) -> None:
    """Say when the server is ready, and return when it is asked to stop."""
    announced = all_serve = False
    while True:
        sentinels = [child.process.sentinel for child in children if child.process]
        if asked in wait([asked, *sentinels], IDLE_SECONDS if all_serve else LOOK_SECONDS):
            return
        absent = readiness.waiting_for(settings)
        for child in children:
            child.tend(serves=child.role not in absent)
        all_serve = all(child.serves for child in children)
        if all_serve and not announced:
            announced = True
            _announce(settings)


def _announce(settings: Settings) -> None:
    lines = {**network.addresses(settings), "Data": str(settings.data)}
    width = max(map(len, lines))
    print("cepaas is ready", *(f"  {name:<{width}}  {value}" for name, value in lines.items()), sep="\n", flush=True)
