"""Which server to call, and as whom: the environment, or else what `cepaas login` stored."""

import os
import tempfile
from pathlib import Path

import msgspec

from cepaas.client.api import server_url
from cepaas.client.errors import ClientError

DEFAULT_URL = "http://127.0.0.1:8080"
_FORMAT = 1


class _Versioned(msgspec.Struct, kw_only=True):
    format: int = _FORMAT


class Login(_Versioned):
    url: str
    token: str
    tenant: str | None = None
    ca: str | None = None
    signed_in: bool = False  # the token was made for this login alone, so it ends with it


def path() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "cepaas" / "login.json"


def current() -> Login:
    """A stored token goes to no server but the one that it came from."""
    url, token, ca = (os.environ.get(f"CEPAAS_{name}", "").strip() for name in ("URL", "TOKEN", "CA"))
    stored = None if url and token else load()
    url = server_url(url or (stored.url if stored else DEFAULT_URL))
    if token:
        return Login(url, token, ca=ca or (stored.ca if stored else None))
    if stored is None or stored.url != url:
        raise ClientError(f"not logged in to {url}: run `cepaas login`, or set CEPAAS_TOKEN")
    return msgspec.structs.replace(stored, ca=ca or stored.ca)


def load() -> Login | None:
    try:
        content = path().read_bytes()
        if msgspec.json.decode(content, type=_Versioned).format > _FORMAT:
            raise ClientError(f"{path()} is from a newer cepaas: upgrade, or delete it and log in again")
        return msgspec.json.decode(content, type=Login)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ClientError(f"cannot read {path()}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeError):
        raise ClientError(f"{path()} is damaged: delete it and log in again") from None


def save(login: Login) -> None:
    try:
        path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path().parent)  # 0600 from its first byte
        with os.fdopen(descriptor, "wb") as file:
            file.write(msgspec.json.encode(login))
        Path(draft).replace(path())
    except OSError as error:
        raise ClientError(f"cannot write {path()}: {error.strerror}") from None


def forget() -> None:
    try:
        path().unlink(missing_ok=True)
    except OSError as error:
        raise ClientError(f"cannot delete {path()}: {error.strerror}") from None
