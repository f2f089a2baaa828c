"""Whether the devices, API keys and users behind kept sessions still exist. All of it blocks."""

import time
from collections.abc import Collection

from sqlalchemy import literal, select

from cepaas.access import Role
from cepaas.store import Database
from cepaas.store.models import Counter, Credential, Device, User

_IDS_PER_QUERY = 500
_RECHECK_S = 60.0  # for a change that revoked no credential, and after a failed look


class Owners:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._revocations: int | None = None
        self._due_s = 0.0

    def may_have_changed(self) -> bool:
        """Since the last call that said so."""
        with self._database.read() as session:
            revocations = session.scalar(select(Counter.value).where(Counter.name == "revocations"))
        if revocations == self._revocations and time.monotonic() < self._due_s:
            return False
        self._revocations, self._due_s = revocations, time.monotonic() + _RECHECK_S
        return True

    def roles(self, identities: Collection[str]) -> dict[str, Role]:
        """The role of each that exists."""
        kinds = (
            (Device.client_id, literal(Role.DEVICE.value)),
            (Credential.id, Credential.role),
            (User.id, User.role),
        )
        roles: dict[str, Role] = {}
        with self._database.read() as session:
            for identity, role in kinds:
                unknown = [each for each in identities if each not in roles]
                for start in range(0, len(unknown), _IDS_PER_QUERY):
                    among = identity.in_(unknown[start : start + _IDS_PER_QUERY])
                    roles.update(
                        (key, Role(name)) for key, name in session.execute(select(identity, role).where(among))
                    )
        return roles
