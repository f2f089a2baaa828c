from sqlalchemy import bindparam, select

from cepaas.access import Principal
from cepaas.core import limits
from cepaas.store import Database, credentials
from cepaas.store.credentials import Form
from cepaas.store.models import Credential, now_ms

# Built once, since a whole fleet may ask at the same moment and building a query costs more than running it.
_LOCK_SECRET = select(Credential.id).where(Credential.id == bindparam("id")).with_for_update()
_TOKENS_BEYOND = (
    select(Credential.id)
    .where(Credential.client_id == bindparam("client_id"), Credential.form == Form.ACCESS_TOKEN)
    .order_by(Credential.serial.desc())
    .offset(bindparam("newest"))
)


def save_access_token(database: Database, device: Principal, token: str, lifetime_seconds: int) -> bool:
    """Says no if the secret that the device has just shown was revoked meanwhile."""
    expires_ms = now_ms() + lifetime_seconds * 1000
    credential = credentials.new_credential(
        token, Form.ACCESS_TOKEN, device.role, tenant=device.tenant, client_id=device.identity, expires_ms=expires_ms
    )
    with database.write() as session:
        connection = session.connection()
        if connection.scalar(_LOCK_SECRET, {"id": device.credential_id}) is None:
            return False
        # Past the limit the oldest token goes. Refusing instead would lock out a device that keeps restarting.
        kept = {"client_id": device.identity, "newest": limits.TOKENS_PER_DEVICE_MAX - 1}
        if oldest := connection.scalars(_TOKENS_BEYOND, kept).all():
            credentials.revoke(session, Credential.id.in_(oldest))
        session.add(credential)
    return True
