import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from cepaas.access import Role
from cepaas.core import limits
from cepaas.core.errors import Conflict, LimitReached, NotFound
from cepaas.core.paging import Rows, Window, read_page
from cepaas.core.tenants import service as tenants
from cepaas.store import Database, credentials
from cepaas.store.credentials import Form
from cepaas.store.models import Credential, Device


def enroll(database: Database, tenant: str, device_id: str) -> tuple[Device, str]:
    """The new device and its client secret, which is stored nowhere."""
    device = Device(tenant=tenant, id=device_id, client_id=f"device-{secrets.token_hex(12)}")
    secret = credentials.new_secret(Form.CLIENT_SECRET)
    with database.write() as session:
        owner = tenants.lock(session, tenant)
        if _find(session, tenant, device_id):
            raise Conflict(f'there is already a device "{device_id}"; for a new secret, delete it and enroll it again')
        if owner.device_count >= limits.DEVICES_PER_TENANT_MAX:
            raise LimitReached(f"a tenant may have {limits.DEVICES_PER_TENANT_MAX} devices; delete one first")
        owner.device_count += 1
        session.add(device)
        session.flush()
        session.add(
            credentials.new_credential(
                secret, Form.CLIENT_SECRET, Role.DEVICE, tenant=tenant, client_id=device.client_id
            )
        )
    return device, secret


def get(database: Database, tenant: str, device_id: str) -> Device:
    with database.read() as session:
        return _one(session, tenant, device_id)


def page(database: Database, tenant: str, window: Window) -> Rows[Device]:
    return read_page(database, Device, window, Device.tenant == tenant)


def remove(database: Database, tenant: str, device_id: str) -> None:
    with database.write() as session:
        owner = tenants.lock(session, tenant)
        device = _one(session, tenant, device_id)
        credentials.revoke(session, Credential.client_id == device.client_id)
        session.delete(device)
        owner.device_count -= 1


def _find(session: Session, tenant: str, device_id: str) -> Device | None:
    return session.scalar(select(Device).where(Device.tenant == tenant, Device.id == device_id))


def _one(session: Session, tenant: str, device_id: str) -> Device:
    if (device := _find(session, tenant, device_id)) is None:
        raise NotFound(f'there is no device "{device_id}"')
    return device
