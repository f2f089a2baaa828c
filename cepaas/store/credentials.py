"""Making, checking and revoking secrets.

Every secret is 256 random bits, so a fast hash is enough to store it: there is nothing to guess, and thousands of
devices can reconnect at once. A secret that a person chose does not belong here.
"""

import hashlib
import secrets
from collections.abc import Iterable
from enum import StrEnum

from sqlalchemy import ColumnElement, bindparam, delete, select, update
from sqlalchemy.orm import Session

from cepaas.access import Kind, Principal, Role
from cepaas.store.database import Database
from cepaas.store.models import Counter, Credential, Device, now_ms

_REVOCATIONS = Counter.name == "revocations"
_IDS_PER_QUERY = 500


class Form(StrEnum):
    """What a secret is for. It starts with this word, so that people and scanners can tell what has leaked."""

    OPERATOR_TOKEN = "operator"
    API_KEY = "key"
    CLIENT_SECRET = "secret"
    ACCESS_TOKEN = "token"

    @property
    def prefix(self) -> str:
        return f"cepaas_{self}_"


def new_secret(form: Form) -> str:
    return form.prefix + secrets.token_hex(32)


def digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def new_credential(secret: str, form: Form, role: Role, **columns: str | int | None) -> Credential:
    return Credential(id=secrets.token_hex(12), digest=digest(secret), form=form, role=role, **columns)


def revoke(session: Session, *conditions: ColumnElement[bool]) -> int:
    """Delete the credentials that match, in a way that every `RevocationWatch` notices, and say how many there were."""
    count = session.connection().execute(delete(Credential).where(*conditions)).rowcount
    if count:
        session.execute(update(Counter).where(_REVOCATIONS).values(value=Counter.value + 1))
    return count


def authenticate(database: Database, user_name: str | None, secret: str) -> Principal | None:
    """The member of a tenant behind an MQTT login: an API key or an access token under any name, or a device's own."""
    found = _find(database, secret)
    if found is None:
        return None
    form, principal = found
    if form is Form.CLIENT_SECRET:
        return principal if _is_named(principal, user_name) else None
    return None if principal.tenant is None else principal


def authenticate_bearer(database: Database, token: str) -> Principal | None:
    """The party behind a bearer token. A device's secret is not one."""
    found = _find(database, token)
    return found[1] if found and found[0] is not Form.CLIENT_SECRET else None


def authenticate_client(database: Database, client_id: str, secret: str) -> Principal | None:
    """The device behind a client secret. A token is not one, or it could renew itself for ever."""
    found = _find(database, secret)
    return found[1] if found and found[0] is Form.CLIENT_SECRET and _is_named(found[1], client_id) else None


def _is_named(device: Principal, name: str | None) -> bool:
    # Two tenants may each have a "gw-1", but the secret has already said which is meant.
    return name in (device.identity, device.id)


_BY_DIGEST = (
    select(
        Credential.id,
        Credential.form,
        Credential.role,
        Credential.tenant,
        Credential.expires_ms,
        Device.id,
        Device.client_id,
    )
    .outerjoin(Device)
    .where(Credential.digest == bindparam("digest"))
)


def _find(database: Database, secret: str) -> tuple[Form, Principal] | None:
    with database.read() as session:
        row = session.connection().execute(_BY_DIGEST, {"digest": digest(secret)}).first()
    if row is None:
        return None
    credential_id, form, role, tenant, expires_ms, device, client_id = row
    if expires_ms is not None and expires_ms <= now_ms():
        return None
    kind = Kind.DEVICE if device else Kind.API_KEY if tenant else Kind.SERVICE
    return Form(form), Principal(
        tenant, kind, device or credential_id, Role(role), client_id or credential_id, credential_id, expires_ms
    )


class RevocationWatch:
    """Tells which credentials in use have been revoked or have expired. For one caller at a time.

    While nothing is revoked and nobody new connects, a call reads one row however many credentials are in use.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._revocations: int | None = None
        self._expiry_ms: dict[str, int | None] = {}  # of those that existed when the count was `_revocations`

    def invalid(self, credential_ids: Iterable[str]) -> set[str]:
        in_use = set(credential_ids)
        with self._database.read() as session:
            # The count comes first: a revocation that the look-ups miss then changes it for the next call.
            revocations = session.scalar(select(Counter.value).where(_REVOCATIONS))
            unchanged = self._expiry_ms if revocations == self._revocations else {}
            expiry_ms = {key: unchanged[key] for key in in_use & unchanged.keys()}
            unknown = list(in_use - expiry_ms.keys())
            for start in range(0, len(unknown), _IDS_PER_QUERY):
                among = Credential.id.in_(unknown[start : start + _IDS_PER_QUERY])
                for key, expires_ms in session.execute(select(Credential.id, Credential.expires_ms).where(among)):
                    expiry_ms[key] = expires_ms
        self._revocations, self._expiry_ms = revocations, expiry_ms
        now = now_ms()
        return in_use - {key for key, expires_ms in expiry_ms.items() if expires_ms is None or expires_ms > now}
