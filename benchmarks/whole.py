"""A whole `cepaas serve` with default settings, on free loopback ports."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import httpx
import psutil

from benchmarks.rounds import BenchmarkError

PATIENCE_SECONDS = 600


class Server:
    def __init__(self, data: Path) -> None:
        token, http_port = secrets.token_urlsafe(32), _free_port()
        self._command = [str(Path(sys.executable).with_name("cepaas")), "serve", "--data", str(data)]
        self._command += ["--http-port", str(http_port), "--mqtt-port", str(_free_port())]
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("CEPAAS_")}
        self._environment |= {"CEPAAS_ADMIN_TOKEN": token, "CEPAAS_LOG_LEVEL": "warning"}
        self._process: subprocess.Popen[bytes] | None = None
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{http_port}",
            headers={"Authorization": f"Bearer {token}"},
            timeout=PATIENCE_SECONDS,
            trust_env=False,
        )

    def start(self) -> None:
        """Returns once HTTP answers."""
        self._process = subprocess.Popen(
            self._command, env=self._environment, stdout=subprocess.DEVNULL, start_new_session=True
        )
        wait_for(self._answers, "the server")

    def kill(self) -> None:
        if self._process and self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def close(self) -> None:
        self.kill()
        self.http.close()

    def cpu_seconds(self) -> float:
        assert self._process
        supervisor = psutil.Process(self._process.pid)
        return sum(sum(each.cpu_times()[:2]) for each in [supervisor, *supervisor.children()])

    def metric(self, name: str) -> float:
        lines = self.http.get("/metrics").raise_for_status().text.splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"cepaas_{name} "))

    def _answers(self) -> bool:
        if self._process and self._process.poll() is not None:
            raise BenchmarkError("the server ended")
        try:
            return self.http.get("/healthz").is_success
        except httpx.TransportError:
            return False


def wait_for(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise BenchmarkError(f"gave up waiting for {what}")
        time.sleep(0.05)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
