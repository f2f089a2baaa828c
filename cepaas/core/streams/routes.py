from fastapi import APIRouter, Request

from cepaas.access import Right
from cepaas.core.errors import Throttled
from cepaas.core.policies import gate
from cepaas.core.streams import service
from cepaas.core.web.bodies import read_body
from cepaas.core.web.guard import Caller, Core, GuardedRoute, needs
from cepaas.core.web.problems import documented
from cepaas.core.web.shapes import TENANT_PATH, Id, StreamName

router = APIRouter(prefix=f"{TENANT_PATH}/streams", tags=["streams"], route_class=GuardedRoute)

_PAYLOAD = {
    "description": "One reading as a JSON object, or a JSON array or JSON Lines of many.",
    "content": {"application/json": {"schema": {}}, "*/*": {"schema": {"type": "string"}}},
}


@router.post(
    "/{stream}",
    status_code=204,
    responses=documented(Throttled),
    openapi_extra={**needs(Right.PUBLISH), "requestBody": _PAYLOAD},
)
async def send_readings(tenant: Id, stream: StreamName, request: Request, caller: Caller, core: Core) -> None:
    """Store a raw payload. One that turns out to be unreadable becomes a dead letter."""
    service.check_room(core.valve, tenant)  # before the body is read into memory
    terms = await gate.admit(request)
    payload = await read_body(request, core.settings.payload_bytes_max)
    gate.check(terms, stream, len(payload))
    await gate.throttle(request, terms)
    await service.ingest(core.appender, tenant, caller.device, stream, payload)
