"""Restart to first output: `python -m benchmarks.restart`.

A real server holds many partial matches and is killed with SIGKILL. The time runs from launching it again until a
reading, posted as soon as HTTP answers, has completed one of them and its complex event can be read from the API.
"""

import argparse
import contextlib
import json
import os
import secrets
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import httpx
import psutil

from benchmarks.rounds import BenchmarkError

GOAL_SECONDS = 5
PATIENCE_SECONDS = 180
READINGS_PER_POST = 5000
TENANT = "/api/v1/tenants/ward"

_STREAMS = "define stream Opened (door string, level int); define stream Closed (door string, level int);"
_OUTPUT = "within 1 hour select a.door as door insert into Pair;"
APPS = {
    "one hashed pattern": f"{_STREAMS} from every a=Opened -> b=Closed[door == a.door] {_OUTPUT}",
    "partition keys": f"""{_STREAMS} partition with (door of Opened, door of Closed)
        begin from every a=Opened -> b=Closed {_OUTPUT} end;""",
}


class _Server:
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
        _wait(self._answers, "the server")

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

    def post(self, stream: str, doors: range) -> None:
        lines = "\n".join(json.dumps({"door": f"door-{door}", "level": door % 100}) for door in doors)
        self.http.post(f"{TENANT}/streams/{stream}", content=lines).raise_for_status()

    def has_paired(self, door: int) -> bool:
        events = self.http.get(f"{TENANT}/events", params={"stream": "Pair"}).raise_for_status().json()["items"]
        return any(event["data"]["door"] == f"door-{door}" for event in events)

    def _answers(self) -> bool:
        if self._process and self._process.poll() is not None:
            raise BenchmarkError("the server ended")
        try:
            return self.http.get("/healthz").is_success
        except httpx.TransportError:
            return False


def measure(source: str, matches: int, rounds: int) -> list[tuple[float, float]]:
    """For each restart, the seconds to the first output, and the processor seconds that the server used until then."""
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(_Server(Path(folder))) as server:
        server.start()
        server.http.post("/api/v1/tenants", json={"id": "ward"}).raise_for_status()
        server.http.put(f"{TENANT}/apps/doors", json={"language": "siddhi", "source": source}).raise_for_status()
        doors = range(matches + rounds)
        for first in range(0, len(doors), READINGS_PER_POST):
            server.post("Opened", doors[first : first + READINGS_PER_POST])
        _wait(lambda: server.metric("raw_events_total") >= len(doors), "the readings")
        # The next checkpoint to end may have begun too early; the one after it cannot have.
        saved = server.metric("checkpoints_total")
        _wait(lambda: server.metric("checkpoints_total") >= saved + 2, "a checkpoint")
        return [_restart(server, door) for door in range(rounds)]


def _restart(server: _Server, door: int) -> tuple[float, float]:
    server.kill()
    started = time.perf_counter()
    server.start()
    server.post("Closed", range(door, door + 1))
    _wait(lambda: server.has_paired(door), "the first output")
    return time.perf_counter() - started, server.cpu_seconds()


def _wait(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise BenchmarkError(f"gave up waiting for {what}")
        time.sleep(0.05)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.restart", description=__doc__)
    parser.add_argument("--matches", type=int, default=100_000, help="live partial matches")
    parser.add_argument("--rounds", type=int, default=3, help="restarts of each kind")
    options = parser.parse_args()
    print(f"{options.matches:,} partial matches; the goal is under {GOAL_SECONDS} s; load {os.getloadavg()[0]:.1f}")
    medians = []
    for name, source in APPS.items():
        try:
            seconds, cpu_seconds = zip(*measure(source, options.matches, options.rounds), strict=True)
        except BenchmarkError as error:
            sys.exit(f"error: {error}")
        medians.append(statistics.median(seconds))
        spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
        print(
            f"{name:<20} {medians[-1]:.2f} s ({spread}), {statistics.median(cpu_seconds):.2f} CPU-seconds", flush=True
        )
    return int(max(medians) >= GOAL_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
