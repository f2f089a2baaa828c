"""Runs each role in a child process, and stops them in order."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from cepaas.metrics import readiness
from cepaas.server import network, roles
from cepaas.settings import RoleName, Settings, SetupError

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
# The engine goes before the broker, so that subscribers still get the events of the readings that it drains.
STOP_ORDER: tuple[RoleName, ...] = ("core", "engine", "broker")
STOP_SECONDS_MAX = 20  # for each role

log = logging.getLogger(__name__)


def supervise(settings: Settings) -> int:
    """Return 0 after a clean stop, and 1 if a role failed."""
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # until each process has its own handler
    children = [_start(settings, role) for role in STOP_ORDER]
    asked, ask = socket.socketpair()
    with asked, ask:
        for request in STOP_SIGNALS:
            signal.signal(request, lambda *_: ask.send(b"\0"))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        try:
            _watch(settings, asked, children)
            was_asked = bool(wait([asked], 0))
            if was_asked:
                log.info("Stopping")
            else:
                ended = wait([child.sentinel for child in children])
                names = [child.name for child in children if child.sentinel in ended]
                log.error("The %s ended unasked; stopping", " and the ".join(names))
        finally:
            clean = [_stop(child) for child in children]
            for request in STOP_SIGNALS:
                signal.signal(request, signal.SIG_IGN)
    return 0 if was_asked and all(clean) else 1


def _watch(settings: Settings, asked: socket.socket, children: list[BaseProcess]) -> None:
    """Say when the server is ready, and return when it is asked to stop or a child ends."""
    endings: list[socket.socket | int] = [asked, *(child.sentinel for child in children)]
    while readiness.waiting_for(settings):
        if wait(endings, 0.02):
            return
    lines = {**network.addresses(settings), "Data": str(settings.data)}
    width = max(map(len, lines))
    print("cepaas is ready", *(f"  {name:<{width}}  {value}" for name, value in lines.items()), sep="\n", flush=True)
    wait(endings)


def _start(settings: Settings, role: RoleName) -> BaseProcess:
    # A fork shares the libraries that are already loaded. This process has no threads and no open database, so that
    # is safe, but only on Linux.
    context = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
    child = context.Process(target=_be_child, args=(settings, role), name=role)
    child.start()
    return child


def _stop(child: BaseProcess) -> bool:
    child.terminate()
    child.join(STOP_SECONDS_MAX)
    if child.exitcode is None:
        log.error("The %s did not stop within %d s; killing it", child.name, STOP_SECONDS_MAX)
        child.kill()
        child.join()
    # A role that has drained and dropped its handler may meet a second SIGTERM on its way out.
    return child.exitcode in (0, -signal.SIGTERM)


def _be_child(settings: Settings, role: RoleName) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    signal.signal(signal.SIGTERM, roles.leave)
    # Ctrl-C reaches every process of the terminal. SIGINT stays blocked here, so the supervisor decides the order.
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGINT])
    roles.log_to_stderr(settings, role)
    try:
        roles.run(settings, role)
    except SetupError as error:
        sys.exit(f"error: {error}")


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    # No draining: a crash loses nothing, and the next server may already be waiting for the ports.
    os._exit(1)
