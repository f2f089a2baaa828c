from fastapi import APIRouter

from cepaas.access import Right
from cepaas.core.overview import service
from cepaas.core.overview.shapes import Overview
from cepaas.core.web.guard import Core, GuardedRoute, needs
from cepaas.core.web.shapes import TENANT_PATH, Id

router = APIRouter(prefix=TENANT_PATH, tags=["overview"], route_class=GuardedRoute)


@router.get("/overview", openapi_extra=needs(Right.READ))
def read_overview(tenant: Id, core: Core) -> Overview:
    """This tenant's rates, delays, devices and apps, and whether the server is doing its work for it."""
    return service.overview(core, tenant)
