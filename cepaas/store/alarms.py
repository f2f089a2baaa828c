"""What metrics need of alarms. `cepaas.alarms` changes them."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from cepaas.store.models import Tenant
from cepaas.store.models.alarms import IS_OPEN, StoredAlarm


def count_open(session: Session) -> dict[str, int]:
    """Of all tenants, by severity. Naming the tenants lets an index skip the cleared ones."""
    query = select(StoredAlarm.severity, func.count()).where(StoredAlarm.tenant.in_(select(Tenant.id)), IS_OPEN)
    return {row[0]: row[1] for row in session.execute(query.group_by(StoredAlarm.severity))}
