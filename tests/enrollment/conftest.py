import pytest

from tests.core.harness import Ward, running_core


@pytest.fixture(scope="session")
def core(tmp_path_factory, new_database):
    folder = tmp_path_factory.mktemp("enrollment")
    with running_core(folder, new_database(folder)) as shared_core:
        yield shared_core


@pytest.fixture
def ward(core):
    return Ward(core)


@pytest.fixture
def other_ward(core):
    return Ward(core)


@pytest.fixture
def ann(ward):
    return ward.add_user("ann", "assistant")
