from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel, Field

from cepaas.access import Right
from cepaas.core.devices import service
from cepaas.core.errors import Conflict
from cepaas.core.web.guard import Core, GuardedRoute, needs
from cepaas.core.web.problems import documented
from cepaas.core.web.shapes import TENANT_PATH, Body, Id, Page, Paging, instant
from cepaas.store import models

router = APIRouter(prefix=f"{TENANT_PATH}/devices", tags=["devices"], route_class=GuardedRoute)


class NewDevice(Body):
    id: Id


class Device(BaseModel):
    id: str
    client_id: str
    created: datetime


class EnrolledDevice(Device):
    client_secret: str = Field(description="Shown this once.")


def _show(device: models.Device) -> Device:
    return Device(id=device.id, client_id=device.client_id, created=instant(device.created_ms))


@router.post("", status_code=201, responses=documented(Conflict), openapi_extra=needs(Right.MANAGE))
def enroll_device(tenant: Id, body: NewDevice, core: Core) -> EnrolledDevice:
    device, secret = service.enroll(core.database, tenant, body.id)
    return EnrolledDevice(**dict(_show(device)), client_secret=secret)


@router.get("", openapi_extra=needs(Right.READ))
def list_devices(tenant: Id, window: Paging, core: Core) -> Page[Device]:
    return Page[Device].of(service.page(core.database, tenant, window), _show)


@router.get("/{device}", openapi_extra=needs(Right.READ))
def get_device(tenant: Id, device: Id, core: Core) -> Device:
    return _show(service.get(core.database, tenant, device))


@router.delete("/{device}", status_code=204, openapi_extra=needs(Right.MANAGE))
def delete_device(tenant: Id, device: Id, core: Core) -> None:
    """Revoke its secret and its tokens, and drop its MQTT connections."""
    service.remove(core.database, tenant, device)
    core.access_bell.ring()
