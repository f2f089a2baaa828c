import pytest

from tests.core.harness import Ward, running_core


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    with running_core(tmp_path_factory.mktemp("backtests")) as shared_core:
        yield shared_core


@pytest.fixture
def ward(core):
    return Ward(core)
