from contextlib import closing

import pytest

from cepaas.store import open_database


@pytest.fixture
def url(tmp_path, new_database):
    return new_database(tmp_path / "data")


@pytest.fixture
def database(url):
    with closing(open_database(url)) as opened:
        yield opened
