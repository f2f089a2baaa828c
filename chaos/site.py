"""One installation: a server and whatever it stands on. The run starts every process here, and signals no other."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from chaos.disk import SmallDisk
from chaos.waiting import Broken, wait_for
from tests.support.activemq import ActiveMQ
from tests.support.postgres import Postgres
from tests.support.server import Server

SETUPS = {"embedded": "the embedded queue and SQLite", "activemq": "ActiveMQ and PostgreSQL"}

# Both far below their defaults, so that faults meet checkpoints and trims, and most of them count as outages.
SETTINGS = {"checkpoint_seconds": 0.5, "outage_seconds": 1}
CLOSE_SECONDS_MAX = 5


@dataclass
class Site:
    server: Server
    disk: SmallDisk | None
    activemq: ActiveMQ | None
    postgres: Postgres | None

    def launch(self) -> None:
        self.server.process = self.server.launch()

    def is_ready(self) -> bool:
        if (status := self.server.process.poll()) is not None:
            raise Broken(f"the server ended by itself, with status {status}")
        try:
            return bool(self.server.http.get("/readyz").status_code == 200)
        except httpx.TransportError:
            return False

    def await_ready(self) -> None:
        wait_for(self.is_ready, "/readyz to answer 200", look_seconds=0.05)

    def processes(self) -> list[psutil.Process]:
        supervisor = psutil.Process(self.server.process.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def role(self, name: str) -> psutil.Process:
        pid = int((self.server.data / "run" / f"{name}.pid").read_text())
        for process in self.processes():
            if process.pid == pid:
                return process
        raise Broken(f"the {name}'s pid file names no process of the server")

    def kill(self) -> None:
        processes = self.processes()
        self.server.kill()
        await_end(processes)

    def close(self) -> None:
        """Gently at first, so that the log is whole."""
        if supervisor := self.server.process:
            supervisor.terminate()
            with suppress(subprocess.TimeoutExpired):
                supervisor.wait(CLOSE_SECONDS_MAX)
        self.server.close()


@contextmanager
def open_site(setup: str, folder: Path) -> Iterator[Site]:
    with ExitStack() as stack:
        settings: dict[str, object] = dict(SETTINGS)
        activemq = postgres = None
        if disk := SmallDisk.mount(folder / "data"):
            stack.callback(disk.unmount)
        if setup == "activemq":
            stack.callback((postgres := Postgres()).close)
            stack.callback((activemq := ActiveMQ(folder / "activemq")).kill)
            activemq.start()
            settings |= {"queue": activemq.url, "database": postgres.start().create_database()}
        site = Site(Server(folder, fresh=True, **settings), disk, activemq, postgres)
        stack.callback(site.close)
        site.launch()
        site.await_ready()
        yield site


def await_end(processes: list[psutil.Process]) -> None:
    wait_for(lambda: not any(map(_lives, processes)), "processes to end")


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
