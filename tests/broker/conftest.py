import contextlib

import pytest

from tests.broker.rig import Rig, Ward


@pytest.fixture(scope="package")
def shared_rig(tmp_path_factory):
    with contextlib.closing(Rig(tmp_path_factory.mktemp("broker"))) as rig:
        yield rig.start()


@pytest.fixture
def rig(shared_rig):
    yield shared_rig
    shared_rig.hang_up()


@pytest.fixture
def ward(rig):
    return Ward(rig)


@pytest.fixture
def other_ward(rig):
    return Ward(rig)


@pytest.fixture
def own_broker(tmp_path):
    """Starts a broker for this test alone, with these limits. Returns it and a tenant."""
    with contextlib.ExitStack() as stack:

        def start(**limits):
            rig = stack.enter_context(contextlib.closing(Rig(tmp_path, **limits))).start()
            return rig, Ward(rig)

        yield start
