"""One file that holds a whole server, and the way back from it."""

from cepaas.backup.archive import BackupError, Manifest
from cepaas.backup.layout import UNFINISHED
from cepaas.backup.restoring import restore, verify
from cepaas.backup.saving import save

__all__ = ["UNFINISHED", "BackupError", "Manifest", "restore", "save", "verify"]
