"""The two brokers under measurement, each on free loopback ports and in a directory that goes when it does."""

import contextlib
import getpass
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import psutil
from sqlalchemy import update

from benchmarks.rounds import BenchmarkError
from benchmarks.sockets import HOST, PATIENCE_SECONDS, Port
from cepaas.doorbell import Doorbell
from cepaas.settings import Settings, load
from cepaas.store import Database, credentials, history, models

EVENT_BYTES = 500
DEVICES_PER_IMPORT = 1000


class Login(NamedTuple):
    user: str
    password: str


class Tls(NamedTuple):
    certificate: Path
    key: Path
    client: ssl.SSLContext


class Service(NamedTuple):
    port: Port
    process: psutil.Process

    def cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return float(times.user + times.system)


class Cepaas:
    """Set up through its API, but for two things that only the database allows: see `shorten` and `detect`."""

    tenant = "ward"

    def __init__(
        self, core: Service, broker: Service, http: httpx.Client, settings: Settings, database: Database
    ) -> None:
        self.core, self.broker = core, broker
        self._http, self._settings, self._database = http, settings, database
        http.post("/api/v1/tenants", json={"id": self.tenant}).raise_for_status()

    def call(self, method: str, path: str, **request: Any) -> Any:
        answer = self._http.request(method, f"/api/v1/tenants/{self.tenant}/{path}", **request)
        if answer.is_error:
            raise BenchmarkError(f"{method} {path} gave {answer.status_code}: {answer.text[:200]}")
        return answer.json() if answer.content else None

    def govern(self) -> None:
        """With a policy for a group, so that each login must also find its device's groups."""
        self.call("PUT", "policies/all", json={"rules": {"payload_bytes_max": 65536, "require_encryption": True}})
        self.call("PUT", "policies/home", json={"group": "home", "rules": {"connections_max": 2}})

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
def self_signed(curve: str) -> Iterator[Tls]:
    """RSA, which is the commonest key and dearer to a server than an elliptic one."""
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    client.check_hostname, client.verify_mode = False, ssl.CERT_NONE  # one process does the work of a whole fleet
    client.set_ecdh_curve(curve)  # OpenSSL's configuration would choose, and one curve costs ten times another
    with tempfile.TemporaryDirectory(prefix="cepaas-bench-") as folder:
        tls = Tls(Path(folder, "certificate.pem"), Path(folder, "key.pem"), client)
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
        subprocess.run([*request, "-out", tls.certificate, "-keyout", tls.key], check=True, capture_output=True)
        yield tls


@contextlib.contextmanager
def cepaas(tls: Tls | None) -> Iterator[Cepaas]:
    (http_port, mqtt_port), token = _free_ports(2, tls), secrets.token_urlsafe(32)
    # The user's own settings could name a real database or queue.
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("CEPAAS_")}
    environment |= {"CEPAAS_ADMIN_TOKEN": token, "CEPAAS_LOG_LEVEL": "error"}
    with contextlib.ExitStack() as stack:
        data = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cepaas-bench-")))
        command = [sys.executable, "-m", "cepaas", "serve", f"--data={data}", f"--host={HOST}"]
        command += [f"--http-port={http_port.number}", f"--mqtt-port={mqtt_port.number}"]
        command += [f"--tls={tls.certificate}", f"--tls-key={tls.key}"] if tls else []
        server = stack.enter_context(_running(command, environment))
        http = httpx.Client(
            base_url=f"{'https' if tls else 'http'}://{HOST}:{http_port.number}",
            headers={"Authorization": f"Bearer {token}"},
            verify=tls.client if tls else True,
            timeout=PATIENCE_SECONDS,
            trust_env=False,
        )
        stack.enter_context(http)
        _wait_for("cepaas", server, lambda: http.get("/readyz").raise_for_status())
        settings = load(data=data).model_copy(update={"database": None})
        database = stack.enter_context(contextlib.closing(Database(settings.database_url)))
        yield Cepaas(_listener(server, http_port), _listener(server, mqtt_port), http, settings, database)


@contextlib.contextmanager
def mosquitto(logins: Sequence[Login], tls: Tls | None) -> Iterator[Service]:
    """The passwords are hashed as `mosquitto_passwd` does by default."""
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        raise BenchmarkError("Mosquitto is not installed: apt install mosquitto")
    (port,) = _free_ports(1, tls)
    with tempfile.TemporaryDirectory(prefix="cepaas-bench-") as folder:
        passwords, configuration = Path(folder, "passwords"), Path(folder, "mosquitto.conf")
        passwords.touch(0o600)
        passwords.write_text("".join(f"{user}:{password}\n" for user, password in logins))
        subprocess.run(["mosquitto_passwd", "-U", passwords], check=True)
        lines = [f"user {getpass.getuser()}", "log_dest none", f"password_file {passwords}"]
        lines += [f"listener {port.number} {HOST}"]
        lines += [f"certfile {tls.certificate}", f"keyfile {tls.key}"] if tls else []
        configuration.write_text("\n".join(lines) + "\n")
        with _running([program, "-c", str(configuration)]) as server:
            _wait_for("Mosquitto", server, lambda: socket.create_connection((HOST, port.number)).close())
            yield Service(port, server)


@contextlib.contextmanager
def _running(command: list[str], environment: dict[str, str] | None = None) -> Iterator[psutil.Popen]:
    with psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()


def _free_ports(count: int, tls: Tls | None) -> list[Port]:
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [Port(probe.getsockname()[1], tls.client if tls else None) for probe in probes]


def _listener(server: psutil.Process, port: Port) -> Service:
    for role in server.children():
        if any(each.laddr.port == port.number for each in role.net_connections("tcp")):
            return Service(port, role)
    raise BenchmarkError(f"no role listens on port {port.number}")


def _wait_for(name: str, server: psutil.Popen, attempt: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline and server.poll() is None:
        with contextlib.suppress(OSError, httpx.HTTPError):
            attempt()
            return
        time.sleep(0.1)
    raise BenchmarkError(f"{name} did not start")
