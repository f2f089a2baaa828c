"""Fixtures that choose what Argon2 costs, for the packages whose `conftest.py` imports them."""

import pytest
from argon2 import PasswordHasher

from cepaas.core.sign_in import passwords

_REAL = passwords._hasher


@pytest.fixture(scope="module", autouse=True)
def cheap_hashes():
    """Most tests need passwords and PINs, and are not about them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passwords, "_hasher", PasswordHasher(time_cost=1, memory_cost=8, parallelism=1))
        yield


@pytest.fixture
def real_hashes(monkeypatch):
    """For tests of the hashes, and of races in the time that they take."""
    monkeypatch.setattr(passwords, "_hasher", _REAL)
