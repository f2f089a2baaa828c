from typing import Annotated

from fastapi import APIRouter, Query

from cepaas.access import Right
from cepaas.core import limits
from cepaas.core.errors import Invalid
from cepaas.core.places import service
from cepaas.core.places.service import Branch
from cepaas.core.web.guard import Core, GuardedRoute, needs
from cepaas.core.web.shapes import TENANT_PATH, Id, Label, Page

router = APIRouter(prefix=f"{TENANT_PATH}/places", tags=["devices"], route_class=GuardedRoute)


@router.get("", openapi_extra=needs(Right.READ))
def list_places(
    tenant: Id,
    core: Core,
    *,
    location: Label | None = None,
    place: Label | None = None,
    node: Label | None = None,
    limit: Annotated[int, Query(ge=1)] = 100,
    cursor: Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$")] = "",
) -> Page[Branch]:
    """One level of the tree: the locations, a location's places, a place's nodes or a node's sensors."""
    if (place and not location) or (node and not place):
        raise Invalid("a node needs its place, and a place its location")
    limit = min(limit, limits.PAGE_ITEMS_MAX)
    found = service.branches(core.database, tenant, list(filter(None, (location, place, node))), cursor, limit + 1)
    return Page[Branch](items=found[:limit], next=found[limit - 1].name if len(found) > limit else None)
