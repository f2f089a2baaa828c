import pytest

from tests.core.harness import Ward, running_core


@pytest.fixture(scope="session")
def core(tmp_path_factory):
    with running_core(tmp_path_factory.mktemp("core")) as shared_core:
        yield shared_core


@pytest.fixture
def ward(core):
    yield Ward(core)
    core.producer.failing = False
    core.producer.flowing.set()


@pytest.fixture
def other_ward(core):
    return Ward(core)
