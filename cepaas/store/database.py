"""Connections and transactions, and the few places where SQLite and PostgreSQL differ."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import IntEnum
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, Insert, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session

from cepaas.store.models import Base

BUSY_TIMEOUT_SECONDS = 30.0


class StoreError(RuntimeError):
    """The database cannot be used. The message is written for the operator."""


class Lock(IntEnum):
    """Work that must not overlap, even between processes."""

    MIGRATION = 1
    HISTORY = 2
    OPERATOR = 3
    STORAGE = 10
    COMMANDS = 20


class Database:
    """A pool of connections, safe to share between threads."""

    def __init__(self, url: str) -> None:
        try:
            parsed = make_url(url)
        except ArgumentError:
            raise StoreError("the database must be a URL, such as sqlite:////var/lib/cepaas/cepaas.db") from None
        self._is_sqlite = parsed.get_backend_name() == "sqlite"
        self._engine = _sqlite_engine(parsed) if self._is_sqlite else _server_engine(parsed)
        self._writer = self._engine.execution_options(writes=True)
        # SQLite has one writer, and those that wait for it sleep and poll. Threads of one process queue here instead.
        self._turn: AbstractContextManager[object] = threading.Lock() if self._is_sqlite else nullcontext()

    @contextmanager
    def read(self) -> Iterator[Session]:
        """A transaction that never waits for a writer. What it loaded stays readable afterwards."""
        with Session(self._engine) as session:
            yield session

    @contextmanager
    def write(self, lock: Lock | None = None) -> Iterator[Session]:
        """A transaction that is on disk once the block ends, or rolled back if the block raises."""
        with self._turn, Session(self._writer, expire_on_commit=False) as session, session.begin():
            if lock is not None and not self._is_sqlite:
                session.execute(select(func.pg_advisory_xact_lock(int(lock))))
            yield session

    def insert_new(self, model: type[Base]) -> Insert:
        """An INSERT that skips the rows which a unique constraint says are there already."""
        return (sqlite.insert(model) if self._is_sqlite else postgresql.insert(model)).on_conflict_do_nothing()

    def close(self) -> None:
        self._engine.dispose()


def _server_engine(url: URL) -> Engine:
    if url.get_backend_name() != "postgresql":
        raise StoreError(f'a "{url.drivername}" database is not supported; use a sqlite:/// URL')
    try:
        return create_engine(url, hide_parameters=True, pool_pre_ping=True)
    except ImportError as error:
        raise StoreError(f"the database's driver is not installed: {error}") from None


def _sqlite_engine(url: URL) -> Engine:
    if url.database in (None, "", ":memory:"):
        raise StoreError("the roles cannot share a database in memory; name a file, as in sqlite:///cepaas.db")
    _create_private(Path(str(url.database)))
    engine = create_engine(
        url,
        hide_parameters=True,  # keeps patients' data out of the errors that get logged
        pool_size=0,  # keep as many as there have been threads at once: opening one costs more than most queries
        connect_args={"timeout": BUSY_TIMEOUT_SECONDS},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # the driver's own BEGIN leaves out reads and DDL
        _enter_wal_mode(connection)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that turns writer fails at once if another wrote meanwhile, so writers take the lock first.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")

    return engine


def _create_private(path: Path) -> None:
    """Make the file before SQLite does, readable by its owner alone. The journal files copy its mode."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Never open a file that exists: closing it would drop the locks that this process's connections hold on it.
        if not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    except OSError as error:
        raise StoreError(f"cannot create the database {path}: {error.strerror}") from None


def _enter_wal_mode(connection: sqlite3.Connection) -> None:
    """Roles that start together race to switch a new file, and SQLite does not wait for this lock by itself."""
    deadline = time.monotonic() + BUSY_TIMEOUT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
        else:
            return
