from datetime import datetime

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from cepaas.access import Right
from cepaas.core.dead_letters import service
from cepaas.core.errors import Conflict, TooLarge
from cepaas.core.streams.service import check_room
from cepaas.core.web.guard import Caller, Core, GuardedRoute, needs
from cepaas.core.web.problems import documented
from cepaas.core.web.shapes import TENANT_PATH, Body, Id, Label, StreamName, Text, instant

router = APIRouter(prefix=f"{TENANT_PATH}/dead-letters", tags=["history"], route_class=GuardedRoute)


class Correction(Body):
    stream: StreamName | None = Field(default=None, description="In place of the letter's own.")
    payload: Text | None = Field(
        default=None, description="In place of the letter's own, as the text that a device would send."
    )
    as_new: bool = Field(
        default=False,
        strict=True,
        description="Needed after a minute: apps on arrival time take the reading as happening now.",
    )


class RetriedLetter(BaseModel):
    stream: str
    apps: list[str] = Field(description="Those that get it.")
    retried: datetime


@router.post("/{letter}/retry", responses=documented(Conflict), openapi_extra=needs(Right.MANAGE))
async def retry_dead_letter(
    tenant: Id, letter: Label, caller: Caller, core: Core, correction: Correction | None = None
) -> RetriedLetter:
    """Give its message, once and as from its device, to the apps that could not use it."""
    given = correction or Correction()
    payload = None if given.payload is None else given.payload.encode()
    if payload and len(payload) > core.settings.payload_bytes_max:
        raise TooLarge(f"the payload has {len(payload):,} bytes; the limit is {core.settings.payload_bytes_max:,}")
    check_room(core.valve, tenant)
    done = await run_in_threadpool(
        service.retry, core.database, tenant, letter, caller.id, given.stream, payload, given.as_new
    )
    await core.relay.deliver(tenant)
    return RetriedLetter(stream=done.stream, apps=done.apps, retried=instant(done.at_ms))
