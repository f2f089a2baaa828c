from sqlalchemy import ColumnElement, func, select

from cepaas.access import Role
from cepaas.core import limits
from cepaas.core.errors import LimitReached, NotFound
from cepaas.core.paging import Rows, Window, read_page
from cepaas.core.tenants import service as tenants
from cepaas.store import Database, credentials
from cepaas.store.credentials import Form
from cepaas.store.models import Credential


def create(database: Database, tenant: str, name: str, role: Role) -> tuple[Credential, str]:
    """The new key and its token, which is stored nowhere."""
    token = credentials.new_secret(Form.API_KEY)
    key = credentials.new_credential(token, Form.API_KEY, role, tenant=tenant, name=name)
    with database.write() as session:
        tenants.lock(session, tenant)
        count = session.scalars(select(func.count()).where(_keys_of(tenant))).one()
        if count >= limits.API_KEYS_PER_TENANT_MAX:
            raise LimitReached(f"a tenant may have {limits.API_KEYS_PER_TENANT_MAX} API keys; delete one first")
        session.add(key)
    return key, token


def get(database: Database, tenant: str, key_id: str) -> Credential:
    with database.read() as session:
        key = session.scalar(select(Credential).where(_keys_of(tenant), Credential.id == key_id))
    if key is None:
        raise _missing(key_id)
    return key


def page(database: Database, tenant: str, window: Window) -> Rows[Credential]:
    return read_page(database, Credential, window, _keys_of(tenant))


def remove(database: Database, tenant: str, key_id: str) -> None:
    with database.write() as session:
        if not credentials.revoke(session, _keys_of(tenant), Credential.id == key_id):
            raise _missing(key_id)


def _keys_of(tenant: str) -> ColumnElement[bool]:
    return (Credential.tenant == tenant) & (Credential.form == Form.API_KEY)


def _missing(key_id: str) -> NotFound:
    return NotFound(f'there is no API key with the id "{key_id}"')
