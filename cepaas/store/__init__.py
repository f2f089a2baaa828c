"""The SQL database that the roles share. Everything here blocks: call it from a thread, not from an event loop."""

from cepaas.store.database import Database, StoreError
from cepaas.store.migration import migrate, open_database

__all__ = ["Database", "StoreError", "migrate", "open_database"]
