"""The page's steps as JSON, for the console and for an app that draws its own screens."""

from datetime import datetime
from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from cepaas.access import Right
from cepaas.core.agreements.routes import Agreement
from cepaas.core.devices import pins
from cepaas.core.enrollment import approval
from cepaas.core.errors import Conflict, Forbidden, NotFound, Throttled, Unauthenticated, Unavailable
from cepaas.core.web.guard import Caller, Core, GuardedRoute, PublicRoute, needs
from cepaas.core.web.problems import documented
from cepaas.core.web.shapes import TENANT_PATH, Body, Id, Secret, instant
from cepaas.core.web.trail import address_of

router = APIRouter(prefix="/api/v1/device-requests", tags=["enrollment"], route_class=PublicRoute)
signed_in_router = APIRouter(prefix=f"{TENANT_PATH}/device-requests", tags=["enrollment"], route_class=GuardedRoute)

_REFUSALS = documented(Forbidden, NotFound, Conflict, Unavailable)


class ShownCode(Body):
    user_code: Secret


class OwnerSignIn(ShownCode):
    organisation: Secret
    user: Secret
    password: Secret


class DeviceRequest(BaseModel):
    ticket: str = Field(description="Approves or denies this one request.")
    device_id: str
    hardware_id: str | None
    software: str | None = Field(description="The `client_id` that it gave. None if it showed its secret instead.")
    address: str = Field(description="Where it asked from.")
    ownership: str | None = Field(description="Set if the device is registered already, and then it stays so.")
    needs_pin: bool
    agreement: Agreement | None
    expires: datetime


class Ticket(Body):
    ticket: Secret


class Approval(Ticket):
    agreement_version: int | None = Field(None, description="The version that the owner has read and accepts.")
    ownership: Literal["byod", "cope"] | None = None
    pin: Secret | None = Field(None, description=f"{pins.RULE}.")


class ApprovedDevice(BaseModel):
    tenant: str
    device_id: str


@router.post("/review", responses=_REFUSALS | documented(Unauthenticated, Throttled))
async def review_device_request(body: OwnerSignIn, request: Request, core: Core) -> DeviceRequest:
    """Sign in, and see which device shows this code and what there is to accept."""
    review = await approval.begin(
        core, body.user_code, body.organisation, body.user, body.password, address_of(request)
    )
    return _show(review)


@signed_in_router.post(
    "/review",
    responses=documented(Conflict, Throttled),
    openapi_extra=needs(Right.ENROLL, audited=False),  # the decision is, as on the page
)
async def review_own_device_request(
    tenant: Id, body: ShownCode, request: Request, caller: Caller, core: Core
) -> DeviceRequest:
    """The same step for a user who has signed in already. Its ticket goes to `/api/v1/device-requests`."""
    return _show(await approval.begin_signed_in(core, body.user_code, caller, address_of(request)))


def _show(review: approval.Review) -> DeviceRequest:
    return DeviceRequest(
        ticket=review.ticket,
        device_id=review.request.device_id,
        hardware_id=review.request.hardware_id,
        software=review.request.public_client,
        address=review.request.address,
        ownership=review.registered.ownership if review.registered else None,
        needs_pin=review.needs_pin,
        agreement=Agreement.of(review.agreement) if review.agreement else None,
        expires=instant(review.request.expires_ms),
    )


@router.post("/approve", responses=_REFUSALS)
async def approve_device_request(body: Approval, request: Request, core: Core) -> ApprovedDevice:
    """Register the device. Its next poll gets its tokens."""
    choices = approval.Choices(body.agreement_version, body.ownership, body.pin)
    device = await approval.approve(core, body.ticket, choices, address_of(request))
    return ApprovedDevice(tenant=device.tenant, device_id=device.id)


@router.post("/deny", status_code=204, responses=_REFUSALS)
def deny_device_request(body: Ticket, request: Request, core: Core) -> None:
    approval.deny(core.database, body.ticket, address_of(request))
