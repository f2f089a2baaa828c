import contextlib

import pytest

from tests.support.activemq import ActiveMQ, require_activemq
from tests.support.server import Server, Tenant

pytest_plugins = ["tests.support.databases"]


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One running `cepaas serve` for all tests. A test that stops or reconfigures a server makes its own."""
    with contextlib.closing(Server(tmp_path_factory.mktemp("server"))) as shared_server:
        yield shared_server.start()


@pytest.fixture(scope="session")
def activemq(tmp_path_factory):
    """One ActiveMQ for all tests. A test that stops or freezes it leaves it running."""
    require_activemq()
    with ActiveMQ(tmp_path_factory.mktemp("activemq")) as shared_broker:
        yield shared_broker


@pytest.fixture
def tenant(server):
    with contextlib.closing(Tenant(server)) as new_tenant:
        yield new_tenant


@pytest.fixture
def other_tenant(server):
    with contextlib.closing(Tenant(server)) as new_tenant:
        yield new_tenant
