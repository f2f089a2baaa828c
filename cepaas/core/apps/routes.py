from datetime import datetime

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from cepaas.access import Right
from cepaas.core.apps import service
from cepaas.core.errors import LimitReached, NotFound
from cepaas.core.web.guard import Core, GuardedRoute, needs
from cepaas.core.web.problems import documented
from cepaas.core.web.shapes import TENANT_PATH, Body, Id, Label, Page, Paging, Text, instant
from cepaas.store.models import DeployedApp

router = APIRouter(prefix=f"{TENANT_PATH}/apps", tags=["apps"], route_class=GuardedRoute)


class AppSource(Body):
    language: Label = "siddhi"
    source: Text


class AppWarning(BaseModel):
    message: str
    line: int
    column: int
    code: str


class AppSummary(BaseModel):
    name: str
    version: int
    language: str
    inputs: list[str] = Field(description="The raw streams that it reads.")
    outputs: list[str] = Field(description="The complex streams that it writes.")
    created: datetime
    updated: datetime


class App(AppSummary):
    source: str
    warnings: list[AppWarning]


def _summarise(app: DeployedApp) -> AppSummary:
    return AppSummary(
        name=app.name,
        version=app.version,
        language=app.language,
        inputs=app.inputs,
        outputs=app.outputs,
        created=instant(app.created_ms),
        updated=instant(app.updated_ms),
    )


def _show(app: DeployedApp) -> App:
    return App(**dict(_summarise(app)), source=app.source, warnings=[AppWarning(**each) for each in app.warnings])


@router.put(
    "/{name}",
    responses={201: {"model": App}, **documented(LimitReached)},
    openapi_extra=needs(Right.MANAGE),
)
async def deploy_app(tenant: Id, name: Id, body: AppSource, core: Core, response: Response) -> App:
    """Create or replace it. From the answer on, it sees every reading that is acknowledged."""
    async with core.compiling:
        checked = await run_in_threadpool(service.check, body.language, body.source)
    app, is_new = await run_in_threadpool(
        service.save, core.database, tenant, name, body.language, body.source, checked
    )
    # Even when nothing changed: this may be the retry of a request whose change is still in the outbox.
    await core.relay.deliver(tenant)
    response.status_code = 201 if is_new else 200
    return _show(app)


@router.get("", openapi_extra=needs(Right.READ))
def list_apps(tenant: Id, window: Paging, core: Core) -> Page[AppSummary]:
    return Page[AppSummary].of(service.page(core.database, tenant, window), _summarise)


@router.get("/{name}", openapi_extra=needs(Right.READ))
def get_app(tenant: Id, name: Id, core: Core) -> App:
    return _show(service.get(core.database, tenant, name))


@router.delete("/{name}", status_code=204, openapi_extra=needs(Right.MANAGE))
async def delete_app(tenant: Id, name: Id, core: Core) -> None:
    """Stop it and forget its state. Its events stay in the history."""
    try:
        await run_in_threadpool(service.remove, core.database, tenant, name)
    except NotFound:
        await core.relay.deliver(tenant)  # to one who retries, a 404 also says that the app has stopped
        raise
    await core.relay.deliver(tenant)
