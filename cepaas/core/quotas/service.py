from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from cepaas import metrics
from cepaas.core.errors import LimitReached
from cepaas.core.tenants import service as tenants
from cepaas.store import Database, policies, quotas
from cepaas.store.models import DeployedApp
from cepaas.store.models.policies import Quota, StorageUse


class Account(NamedTuple):
    quota: Quota
    devices: int
    apps: int
    storage: list[StorageUse]


def account(database: Database, tenant: str) -> Account:
    devices = tenants.get(database, tenant).device_count
    with database.read() as session:
        apps = session.scalars(select(func.count()).where(DeployedApp.tenant == tenant)).one()
        return Account(session.get(Quota, tenant) or Quota(), devices, apps, quotas.use(session, tenant))


def change(database: Database, tenant: str, limits: Mapping[str, float | None]) -> None:
    """Devices and apps beyond a lowered quota stay: only new ones are refused."""
    with database.write() as session:
        tenants.lock(session, tenant)
        session.merge(Quota(tenant=tenant, **limits))
        policies.begin_regulating(session, tenant)


def check_devices(session: Session, tenant: str, count_after: int) -> None:
    """Call it under the tenant's lock."""
    _check("devices", session.scalar(select(Quota.devices).where(Quota.tenant == tenant)), count_after)


def check_apps(session: Session, tenant: str, count_after: int) -> None:
    """Call it under the tenant's lock."""
    _check("apps", session.scalar(select(Quota.apps).where(Quota.tenant == tenant)), count_after)


def _check(what: str, quota: int | None, count_after: int) -> None:
    if quota is not None and count_after > quota:
        metrics.quota_refusals.inc()
        raise LimitReached(f"the tenant's quota of {what} is {quota}; delete one, or ask the operator for more")
