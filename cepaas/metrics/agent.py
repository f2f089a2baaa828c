"""Where the Datadog agent listens. This is apart from `dogstatsd`, so that checking a setting loads no library."""

from typing import NamedTuple
from urllib.parse import urlsplit

from cepaas.settings import Settings, SetupError

DEFAULT_PORT = 8125


class Agent(NamedTuple):
    host: str | None = None
    port: int | None = None
    socket_path: str | None = None


def find_agent(settings: Settings) -> Agent | None:
    if settings.dogstatsd is None:
        return None
    address = settings.dogstatsd.strip()
    try:
        parts = urlsplit(address if "://" in address else f"udp://{address}")
        if parts.scheme == "unix" and not parts.netloc and parts.path.strip("/"):
            return Agent(socket_path=parts.path)
        extras = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc or " " in parts.netloc
        if parts.scheme == "udp" and parts.hostname and parts.port != 0 and not extras:
            return Agent(parts.hostname, parts.port or DEFAULT_PORT)
    except ValueError:
        pass
    raise SetupError(
        f'CEPAAS_DOGSTATSD is "{settings.dogstatsd}": it should be HOST, HOST:PORT or unix:///PATH, '
        f"such as 127.0.0.1:{DEFAULT_PORT}"
    )
