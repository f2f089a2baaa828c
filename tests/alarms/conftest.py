import pytest

from tests.core.conftest import other_ward, ward  # noqa: F401
from tests.core.harness import running_core
from tests.support.hashes import cheap_hashes  # noqa: F401


@pytest.fixture(scope="package")
def core(tmp_path_factory, new_database):
    folder = tmp_path_factory.mktemp("core")
    with running_core(folder, new_database(folder)) as shared_core:
        yield shared_core
