from datetime import datetime
from typing import Annotated, Self

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, Field

from cepaas.access import Right
from cepaas.core.agreements import service
from cepaas.core.enrollment import limits
from cepaas.core.errors import LimitReached
from cepaas.core.web.guard import Core, GuardedRoute, needs
from cepaas.core.web.problems import documented
from cepaas.core.web.shapes import TENANT_PATH, Body, Id, Page, Paging, Text, UserName, instant
from cepaas.store.models import credentials as models

router = APIRouter(prefix=TENANT_PATH, tags=["agreements"], route_class=GuardedRoute)


class NewAgreement(Body):
    text: Text = Field(
        min_length=1,
        max_length=limits.AGREEMENT_CHARACTERS_MAX,
        description="Plain text. Line breaks are kept.",
        examples=["The ward may locate and lock this device."],
    )


class Agreement(BaseModel):
    version: int
    text: str
    created: datetime

    @classmethod
    def of(cls, row: models.Agreement) -> Self:
        return cls(version=row.version, text=row.text, created=instant(row.created_ms))


class Acceptance(BaseModel):
    version: int
    user: str
    device: str
    ownership: str
    accepted: datetime

    @classmethod
    def of(cls, row: models.Acceptance) -> Self:
        when = instant(row.accepted_ms)
        return cls(version=row.version, user=row.user, device=row.device, ownership=row.ownership, accepted=when)


@router.post("/agreements", status_code=201, responses=documented(LimitReached), openapi_extra=needs(Right.MANAGE))
def publish_agreement(tenant: Id, body: NewAgreement, core: Core) -> Agreement:
    """Make this the version that owners must accept from now on. Devices that are enrolled stay so."""
    return Agreement.of(service.publish(core.database, tenant, body.text))


@router.get("/agreements", openapi_extra=needs(Right.READ))
def list_agreements(tenant: Id, window: Paging, core: Core) -> Page[Agreement]:
    """The last is the current one."""
    return Page[Agreement].of(service.page(core.database, tenant, window), Agreement.of)


@router.get("/agreements/{version}", openapi_extra=needs(Right.READ))
def get_agreement(
    tenant: Id, version: Annotated[int, Path(ge=1, le=limits.AGREEMENTS_PER_TENANT_MAX)], core: Core
) -> Agreement:
    return Agreement.of(service.get(core.database, tenant, version))


@router.get("/acceptances", openapi_extra=needs(Right.READ))
def list_acceptances(
    tenant: Id,
    window: Paging,
    core: Core,
    user: UserName | None = None,
    device: Id | None = None,
    version: Annotated[int | None, Query(ge=1, le=limits.AGREEMENTS_PER_TENANT_MAX)] = None,
) -> Page[Acceptance]:
    """Who accepted which version, for which device. The record outlives both the user and the device."""
    rows = service.acceptances(core.database, tenant, window, user=user, device=device, version=version)
    return Page[Acceptance].of(rows, Acceptance.of)
