from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from cepaas.access import Right
from cepaas.core.retention import service
from cepaas.core.web.guard import Core, GuardedRoute, needs
from cepaas.core.web.shapes import TENANT_PATH, Body, Id

router = APIRouter(prefix=f"{TENANT_PATH}/retention", tags=["history"], route_class=GuardedRoute)

_Days = Annotated[int, Field(ge=1, le=service.DAYS_MAX, strict=True)]


class Retention(Body):
    """Null is for ever. One that is left out stays as it is."""

    readings_days: _Days | None = None
    events_days: _Days | None = None
    dead_letters_days: _Days | None = None


@router.get("", openapi_extra=needs(Right.READ))
def get_retention(tenant: Id, core: Core) -> Retention:
    """How long each kind of history is kept."""
    return Retention.model_validate(service.get(core.database, tenant))


@router.put("", openapi_extra=needs(Right.MANAGE))
def set_retention(tenant: Id, body: Retention, core: Core) -> Retention:
    """It applies to what is already stored, too."""
    return Retention.model_validate(service.change(core.database, tenant, body.model_dump(exclude_unset=True)))
