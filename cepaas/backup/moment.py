"""Holds the log, the checkpoints and the database as they were at one moment, while the server carries on.

Copied one after another they would disagree. A database that is ahead of the log holds events that the restored engine
finds again from other readings. One that is behind it has never heard of an app that runs, and numbers its next change
like one that the engine has seen. A checkpoint may point before the log's start or past its end.

All three follow the log. So its writers wait for the few milliseconds that it takes to open a view of each, and what
the views show is what a power cut at that moment would have left.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sqlalchemy import Connection, text

from cepaas import open_files
from cepaas.backup import layout
from cepaas.backup.archive import BackupError
from cepaas.store import Database

PAUSE_SECONDS_MAX = 3  # after which the log's writers go on, and the backup fails
BUSY_SECONDS_MAX = 30


class Moment(NamedTuple):
    log: sqlite3.Connection
    database: Connection
    checkpoints: dict[str, BinaryIO]  # by their names in the data directory


@contextmanager
def hold(data: Path, database: Database) -> Iterator[Moment]:
    with ExitStack() as views:
        log = views.enter_context(closing(connect(data / layout.LOG)))
        connection = views.enter_context(database.read()).connection()
        with _writers_paused(data / layout.LOG):
            # A transaction's view dates from its first read.
            log.execute("BEGIN")
            log.execute("SELECT count(*) FROM clock").fetchall()
            checkpoints = _open_checkpoints(data, views)
            connection.scalar(text("SELECT count(*) FROM alembic_version"))
        yield Moment(log, connection, checkpoints)


def connect(path: Path) -> sqlite3.Connection:
    """To a SQLite file that exists."""
    uri = f"{path.as_uri()}?mode=rw"
    return sqlite3.connect(uri, BUSY_SECONDS_MAX, isolation_level=None, check_same_thread=False, uri=True)


@contextmanager
def _writers_paused(path: Path) -> Iterator[None]:
    with closing(connect(path)) as log:
        log.execute("BEGIN IMMEDIATE")
        release = threading.Timer(PAUSE_SECONDS_MAX, log.rollback)  # a slow database must not hold up readings
        release.start()
        try:
            yield
        finally:
            release.cancel()
            release.join()
        if not log.in_transaction:
            raise BackupError(f"the database or the disk took over {PAUSE_SECONDS_MAX} s to answer: try again")


def _open_checkpoints(data: Path, views: ExitStack) -> dict[str, BinaryIO]:
    """The engine replaces a checkpoint by renaming, so an open file stays whole."""
    opened: dict[str, BinaryIO] = {}
    for _ in range(2):  # a listing can miss a file that is being renamed
        names = [f"{layout.CHECKPOINTS}/{path.name}" for path in (data / layout.CHECKPOINTS).glob("*")]
        open_files.make_room_for(len(names))
        for name in filter(layout.is_checkpoint, names):
            if name not in opened:
                with suppress(FileNotFoundError):
                    opened[name] = views.enter_context((data / name).open("rb"))
    return opened
