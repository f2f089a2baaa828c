"""A tenant's people, written to the database as the core writes them."""

from cepaas.store import credentials, models
from tests.broker.rig import Login


def sign_in(ward, name, role):
    """Make the user, or change their role, which ends their earlier sign-ins."""
    user_id, secret = f"{ward.id}-{name}", credentials.new_secret(credentials.Form.SIGN_IN)
    with ward.rig.database.write() as session:
        if not session.query(models.User).filter_by(id=user_id).update({"role": role}):
            session.add(models.User(id=user_id, tenant=ward.id, name=name, role=role))
            session.flush()
        credentials.revoke(session, models.Credential.user_id == user_id)
        columns = {"tenant": ward.id, "user_id": user_id, "name": name}
        session.add(credentials.new_credential(secret, credentials.Form.SIGN_IN, role, **columns))
    return Login("anyone", secret)
