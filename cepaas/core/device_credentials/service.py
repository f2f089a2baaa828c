from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from cepaas.core.devices import service as devices
from cepaas.core.enrollment import limits
from cepaas.core.errors import LimitReached, NotFound
from cepaas.core.oauth import tokens
from cepaas.core.paging import Rows, Window, read_page
from cepaas.store import Database, credentials
from cepaas.store.models import Credential, now_ms


def issue_secret(
    database: Database, tenant: str, device_id: str, overlap_seconds: int | None
) -> tuple[Credential, str]:
    with database.write() as session:
        credential, secret = devices.new_secret(devices.lock(session, tenant, device_id))
        add(session, credential, overlap_seconds)
    return credential, secret


def add(session: Session, credential: Credential, overlap_seconds: int | None) -> None:
    """With an overlap, the device's others of this form end once it is over, and so do the tokens that they bought."""
    now = now_ms()
    of_device = Credential.client_id == credential.client_id
    alike = of_device & (Credential.form == credential.form)
    if overlap_seconds is not None:
        end_ms = now + overlap_seconds * 1000
        for older in (alike, of_device & Credential.parent_id.in_(select(Credential.id).where(alike))):
            session.connection().execute(update(Credential).where(older, _outlives(end_ms)).values(expires_ms=end_ms))
        credentials.announce(session)
    if session.scalars(select(func.count()).where(alike, _outlives(now))).one() >= limits.CREDENTIALS_PER_DEVICE_MAX:
        raise LimitReached(f"a device may have {limits.CREDENTIALS_PER_DEVICE_MAX} of this kind; revoke one first")
    session.add(credential)


def page(database: Database, tenant: str, device_id: str, window: Window) -> Rows[Credential]:
    device = devices.get(database, tenant, device_id)
    return read_page(database, Credential, window, Credential.client_id == device.client_id, _outlives(now_ms()))


def revoke(database: Database, tenant: str, device_id: str, credential_id: str) -> None:
    with database.write() as session:
        if not tokens.revoke(session, devices.lock(session, tenant, device_id).client_id, credential_id):
            raise NotFound(f'the device has no credential with the id "{credential_id}"')


def _outlives(unix_ms: int) -> ColumnElement[bool]:
    return Credential.expires_ms.is_(None) | (Credential.expires_ms > unix_ms)
