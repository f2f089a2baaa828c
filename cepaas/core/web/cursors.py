"""A cursor is a sealed serial. Tenants share the serials, so a plain one would tell how busy the others are."""

import base64

from cepaas.core.errors import Invalid
from cepaas.store import StoreError
from cepaas.store.sealing import Sealer


def encode(sealer: Sealer, path: str, serial: int) -> str:
    return base64.urlsafe_b64encode(sealer.seal(serial.to_bytes(8), _label(path))).decode().rstrip("=")


def decode(sealer: Sealer, path: str, cursor: str) -> int:
    try:
        return int.from_bytes(sealer.open(base64.urlsafe_b64decode(cursor + "=="), _label(path)))
    except (ValueError, StoreError):
        raise Invalid('"cursor": it should be the "next" of an earlier page of this list') from None


def _label(path: str) -> str:
    return f"a cursor of {path!a}"
