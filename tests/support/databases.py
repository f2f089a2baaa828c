"""Fixtures that run a test on each kind of database. `-k "not postgresql"` leaves out the second run."""

from contextlib import closing

import pytest

from cepaas.store import open_database
from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    """One server for all tests. A test that stops it starts its own."""
    with closing(Postgres()) as server:
        yield server.start()


@pytest.fixture(scope="session")
def migrated_postgres(postgres):
    """The URL of a template, since copying a database is quicker than migrating one."""
    url = postgres.create_database()
    open_database(url).close()
    return url


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def new_database(request):
    """Makes a database and returns its URL. That of SQLite is in the given data directory."""

    def sqlite(folder, *, empty=False):
        return f"sqlite:///{folder / 'cepaas.db'}"

    if request.param == "sqlite":
        return sqlite
    server, template = request.getfixturevalue("postgres"), request.getfixturevalue("migrated_postgres")

    def postgresql(folder, *, empty=False):
        return server.create_database() if empty else server.create_database(template)

    return postgresql
