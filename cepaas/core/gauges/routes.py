from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI, Request
from pydantic import BaseModel, Field

from cepaas.access import Right
from cepaas.core.gauges.service import Gauges
from cepaas.core.web.guard import Core, GuardedRoute, needs
from cepaas.metrics.instruments import REGISTRY


@asynccontextmanager
async def _lifespan(application: FastAPI) -> AsyncIterator[None]:
    application.state.gauges = gauges = Gauges(application.state.context)
    with REGISTRY.refreshed_by(gauges.refresh):
        yield


router = APIRouter(tags=["operations"], route_class=GuardedRoute, lifespan=_lifespan)


class LabelledQuery(BaseModel):
    app: str = Field(description="The label: a number that no other app ever has.")
    query: str = Field(description="The label: its place in the app, from 1.")
    tenant: str
    app_name: str
    query_name: str
    line: int


class MetricLabels(BaseModel):
    queries: list[LabelledQuery]


@router.get("/api/v1/metric-labels", openapi_extra=needs(Right.OPERATE))
def get_metric_labels(request: Request, core: Core) -> MetricLabels:
    """Which queries the numbers in the metrics stand for. Names may be patients', so a metrics token cannot ask."""
    gauges: Gauges = request.app.state.gauges
    gauges.queries.refresh(core.database)
    return MetricLabels(
        queries=[
            LabelledQuery(
                app=number, query=place, tenant=app.tenant, app_name=app.name, query_name=query.name, line=query.line
            )
            for (number, place), (app, query) in gauges.queries.labelled.items()
        ]
    )
