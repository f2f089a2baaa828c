"""A cursor is a sealed serial. Tenants share the serials, so a plain one would tell how busy the others are."""

import base64

from cepaas.core.errors import Invalid
from cepaas.store import StoreError
from cepaas.store.sealing import Sealer


def encode(sealer: Sealer, list_name: str, serial: int) -> str:
    return base64.urlsafe_b64encode(sealer.seal(serial.to_bytes(8), _label(list_name))).decode().rstrip("=")


def decode(sealer: Sealer, list_name: str, cursor: str) -> int:
    try:
        return int.from_bytes(sealer.open(base64.urlsafe_b64decode(cursor + "=="), _label(list_name)))
    except (ValueError, StoreError):
        raise Invalid('"cursor": it should be the "next" of an earlier page of this list, in this order') from None


def _label(list_name: str) -> str:
    return f"a cursor of {list_name!a}"
