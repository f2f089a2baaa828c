"""How far the engine has read each tenant's log, for the roles that must not run too far ahead of it.

This is a file and not a table, so that the engine never waits for the log's lock to say it. Recovery does not use it.
"""

import contextlib

import msgspec

from cepaas.settings import Settings


class Bookmarks:
    def __init__(self, settings: Settings) -> None:
        self._path = settings.folder("run") / "bookmarks.json"

    def read(self) -> dict[str, int]:
        """With none, everything that the log still holds counts as unread."""
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=dict[str, int])
        except (OSError, msgspec.DecodeError):
            return {}

    def write(self, offsets: dict[str, int]) -> bool:
        """Say whether it worked: on a full disk it does not."""
        fresh = self._path.with_suffix(".new")
        with contextlib.suppress(OSError):
            fresh.write_bytes(msgspec.json.encode(offsets))
            fresh.replace(self._path)
            return True
        return False
