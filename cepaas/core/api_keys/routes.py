from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel, Field

from cepaas.access import Right, Role
from cepaas.core.api_keys import service
from cepaas.core.errors import LimitReached
from cepaas.core.web.guard import Core, GuardedRoute, needs
from cepaas.core.web.problems import documented
from cepaas.core.web.shapes import TENANT_PATH, Body, Id, Label, MemberRole, Page, Paging, instant
from cepaas.store.models import Credential

router = APIRouter(prefix=f"{TENANT_PATH}/api-keys", tags=["API keys"], route_class=GuardedRoute)


class NewApiKey(Body):
    name: Label
    role: MemberRole


class ApiKey(BaseModel):
    id: str
    name: str
    role: str
    created: datetime


class IssuedApiKey(ApiKey):
    token: str = Field(description="Shown this once.")


def _show(key: Credential) -> ApiKey:
    return ApiKey(id=key.id, name=key.name or "", role=key.role, created=instant(key.created_ms))


@router.post("", status_code=201, responses=documented(LimitReached), openapi_extra=needs(Right.MANAGE))
def create_api_key(tenant: Id, body: NewApiKey, core: Core) -> IssuedApiKey:
    key, token = service.create(core.database, tenant, body.name, Role(body.role))
    return IssuedApiKey(**dict(_show(key)), token=token)


@router.get("", openapi_extra=needs(Right.MANAGE))
def list_api_keys(tenant: Id, window: Paging, core: Core) -> Page[ApiKey]:
    return Page[ApiKey].of(service.page(core.database, tenant, window), _show)


@router.get("/{key}", openapi_extra=needs(Right.MANAGE))
def get_api_key(tenant: Id, key: Id, core: Core) -> ApiKey:
    return _show(service.get(core.database, tenant, key))


@router.delete("/{key}", status_code=204, openapi_extra=needs(Right.MANAGE))
def delete_api_key(tenant: Id, key: Id, core: Core) -> None:
    """Revoke it, and drop its MQTT connections."""
    service.remove(core.database, tenant, key)
    core.access_bell.ring()
