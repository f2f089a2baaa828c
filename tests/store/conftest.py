from contextlib import closing

import pytest

from cepaas.store import open_database


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path / 'data' / 'cepaas.db'}"


@pytest.fixture
def database(url):
    with closing(open_database(url)) as opened:
        yield opened
