import pytest
from argon2 import PasswordHasher

from cepaas.core.sign_in import passwords
from tests.core.harness import Ward, running_core


@pytest.fixture(scope="session")
def core(tmp_path_factory, new_database):
    folder = tmp_path_factory.mktemp("core")
    with running_core(folder, new_database(folder)) as shared_core:
        yield shared_core


@pytest.fixture
def ward(core):
    yield Ward(core)
    core.producer.failing = False
    core.producer.flowing.set()


@pytest.fixture
def other_ward(core):
    return Ward(core)


@pytest.fixture(scope="module")
def cheap_hashes():
    """For tests that need hundreds of passwords and PINs, and are not about them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passwords, "_hasher", PasswordHasher(time_cost=1, memory_cost=8, parallelism=1))
        yield
