from sqlalchemy import select

from cepaas.access import Principal
from cepaas.core import limits
from cepaas.store import Database, credentials
from cepaas.store.credentials import Form
from cepaas.store.models import Credential, now_ms


def save_access_token(database: Database, device: Principal, token: str, lifetime_seconds: int) -> bool:
    """Says no if the secret that the device has just shown was revoked meanwhile."""
    with database.write() as session:
        if not session.scalar(select(Credential.id).where(Credential.id == device.credential_id).with_for_update()):
            return False
        # Past the limit the oldest token goes. Refusing instead would lock out a device that keeps restarting.
        held = (Credential.client_id == device.identity) & (Credential.form == Form.ACCESS_TOKEN)
        newest_first = select(Credential.serial).where(held).order_by(Credential.serial.desc())
        credentials.revoke(session, Credential.serial.in_(newest_first.offset(limits.TOKENS_PER_DEVICE_MAX - 1)))
        session.add(
            credentials.new_credential(
                token,
                Form.ACCESS_TOKEN,
                device.role,
                tenant=device.tenant,
                client_id=device.identity,
                expires_ms=now_ms() + lifetime_seconds * 1000,
            )
        )
    return True
