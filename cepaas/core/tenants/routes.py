from datetime import datetime

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from cepaas.access import Right
from cepaas.core.errors import Conflict
from cepaas.core.tenants import service
from cepaas.core.web.guard import Core, GuardedRoute, needs
from cepaas.core.web.problems import documented
from cepaas.core.web.shapes import Body, Id, Page, Paging, instant
from cepaas.store import models

router = APIRouter(prefix="/api/v1/tenants", tags=["tenants"], route_class=GuardedRoute)


class NewTenant(Body):
    id: Id


class Tenant(BaseModel):
    id: str
    created: datetime
    suspended: bool


def _show(tenant: models.Tenant) -> Tenant:
    return Tenant(id=tenant.id, created=instant(tenant.created_ms), suspended=tenant.suspended_ms is not None)


@router.post("", status_code=201, responses=documented(Conflict), openapi_extra=needs(Right.OPERATE))
def create_tenant(body: NewTenant, core: Core) -> Tenant:
    return _show(service.create(core.database, body.id))


@router.get("", openapi_extra=needs(Right.OPERATE))
def list_tenants(window: Paging, core: Core) -> Page[Tenant]:
    return Page[Tenant].of(service.page(core.database, window), _show)


@router.get("/{tenant}", openapi_extra=needs(Right.READ))
def get_tenant(tenant: Id, core: Core) -> Tenant:
    return _show(service.get(core.database, tenant))


@router.post("/{tenant}/suspend", openapi_extra=needs(Right.OPERATE))
def suspend_tenant(tenant: Id, core: Core) -> Tenant:
    """Refuse all its credentials and drop its connections, until it is resumed. Its readings are refused too."""
    suspended = service.set_suspended(core.database, tenant, True)
    core.access_bell.ring()
    return _show(suspended)


@router.post("/{tenant}/resume", openapi_extra=needs(Right.OPERATE))
def resume_tenant(tenant: Id, core: Core) -> Tenant:
    return _show(service.set_suspended(core.database, tenant, False))


@router.delete("/{tenant}", status_code=204, openapi_extra=needs(Right.OPERATE))
async def delete_tenant(tenant: Id, core: Core) -> None:
    """Revoke its credentials, stop its apps and delete its history. Its id can never be used again."""
    await run_in_threadpool(service.remove, core.database, tenant)
    core.access_bell.ring()
    await core.relay.deliver(tenant)
