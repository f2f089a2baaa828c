"""The two brokers under measurement, each on free loopback ports and in a directory that goes when it does."""

import contextlib
import getpass
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import httpx
from sqlalchemy import update

from benchmarks.rounds import BenchmarkError
from benchmarks.sockets import HOST, PATIENCE_SECONDS
from cepaas.demo.server import Server
from cepaas.doorbell import Doorbell
from cepaas.settings import Settings
from cepaas.store import Database, credentials, history, models

EVENT_BYTES = 500
DEVICES_PER_IMPORT = 1000


class Login(NamedTuple):
    user: str
    password: str


class Cepaas:
    """Set up through its API, but for two things that only the database allows: see `shorten` and `detect`."""

    tenant = "ward"

    def __init__(self, server: Server, http: httpx.Client, settings: Settings, database: Database) -> None:
        self.http_port, self.mqtt_port = server.http_port, server.mqtt_port
        self._http, self._settings, self._database = http, settings, database
        http.post("/api/v1/tenants", json={"id": self.tenant}).raise_for_status()

    def call(self, method: str, path: str, **request: Any) -> Any:
        answer = self._http.request(method, f"/api/v1/tenants/{self.tenant}/{path}", **request)
        if answer.is_error:
            raise BenchmarkError(f"{method} {path} gave {answer.status_code}: {answer.text[:200]}")
        return answer.json() if answer.content else None

    def api_key(self) -> str:
        return str(self.call("POST", "api-keys", json={"name": "reader", "role": "clinician"})["token"])

    def enroll(self, device: str) -> Login:
        created = self.call("POST", "devices", json={"id": device})
        return Login(created["client_id"], created["client_secret"])

    def import_devices(self, count: int) -> list[Login]:
        ids, created = [f"gw-{number}" for number in range(count)], []
        for start in range(0, count, DEVICES_PER_IMPORT):
            table = "\n".join(["id", *ids[start : start + DEVICES_PER_IMPORT]])
            created += self.call("POST", "device-imports", content=table, headers={"Content-Type": "text/csv"})[
                "created"
            ]
        return [Login(device["client_id"], device["client_secret"]) for device in created]

    def shorten(self, token: str, lifetime_ms: int) -> float:
        """Make a token that is not yet in use expire soon. Returns the Unix time at which it will."""
        expires_ms = models.now_ms() + lifetime_ms
        with self._database.write() as session:
            this_one = models.Credential.digest == credentials.digest(token)
            session.execute(update(models.Credential).where(this_one).values(expires_ms=expires_ms))
        return expires_ms / 1000

    def detect(self, stream: str, count: int) -> None:
        """Do as the engine does, but in one commit, so that the broker alone sets the pace afterwards."""
        run, document = secrets.token_hex(4), b'"' + b"x" * (EVENT_BYTES - 2) + b'"'
        events = [history.ComplexEvent(f"{run}-{n}", self.tenant, "app", stream, 0, document) for n in range(count)]
        history.append(self._database, events)
        with Doorbell(self._settings, "events") as bell:
            bell.ring()


@contextlib.contextmanager
def cepaas() -> Iterator[Cepaas]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cepaas-bench-")))
        server = Server(folder)
        stack.callback(server.stop)
        headers = {"Authorization": f"Bearer {server.admin_token}"}
        http = httpx.Client(base_url=server.url, headers=headers, timeout=PATIENCE_SECONDS, trust_env=False)
        stack.enter_context(http)

        def ready() -> None:
            server.check_running()
            http.get("/readyz").raise_for_status()

        _wait_for("cepaas", ready)
        settings = Settings(data=folder / "data", database=None)
        yield Cepaas(server, http, settings, stack.enter_context(contextlib.closing(Database(settings.database_url))))


@contextlib.contextmanager
def mosquitto(logins: Sequence[Login]) -> Iterator[int]:
    """Its port. The passwords are hashed as `mosquitto_passwd` does by default."""
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        raise BenchmarkError("Mosquitto is not installed: apt install mosquitto")
    with socket.create_server((HOST, 0)) as probe:
        port: int = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="cepaas-bench-") as folder:
        passwords, configuration = Path(folder, "passwords"), Path(folder, "mosquitto.conf")
        passwords.touch(0o600)
        passwords.write_text("".join(f"{user}:{password}\n" for user, password in logins))
        subprocess.run(["mosquitto_passwd", "-U", passwords], check=True)
        lines = [f"listener {port} {HOST}", f"password_file {passwords}", f"user {getpass.getuser()}", "log_dest none"]
        configuration.write_text("\n".join(lines) + "\n")
        with subprocess.Popen([program, "-c", configuration]) as process:
            try:
                _wait_for("Mosquitto", lambda: socket.create_connection((HOST, port)).close())
                yield port
            finally:
                process.terminate()


def _wait_for(name: str, attempt: Callable[[], None]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError, httpx.HTTPError):
            return attempt()
        time.sleep(0.1)
    raise BenchmarkError(f"{name} did not start")
