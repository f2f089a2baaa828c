"""The API, put together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from cepaas.core.api_keys import routes as api_keys
from cepaas.core.apps import routes as apps
from cepaas.core.context import open_context
from cepaas.core.devices import routes as devices
from cepaas.core.history import routes as history
from cepaas.core.oauth import routes as oauth
from cepaas.core.operations import routes as operations
from cepaas.core.streams import routes as streams
from cepaas.core.tenants import routes as tenants
from cepaas.core.web import openapi, problems
from cepaas.queue import Producer
from cepaas.settings import Settings
from cepaas.store import Database

_ROUTERS = (
    streams.router,  # paths are tried in order, and this one gets the most requests
    oauth.router,
    tenants.router,
    api_keys.router,
    devices.router,
    apps.router,
    history.router,
    operations.router,
    operations.public_router,
)


def create_application(settings: Settings, database: Database, producer: Producer) -> FastAPI:
    """It closes the producer when it stops. The database stays the caller's."""

    @asynccontextmanager
    async def lifespan(application: FastAPI) -> AsyncIterator[None]:
        async with open_context(settings, database, producer) as application.state.context:
            yield

    application = FastAPI(
        title="cepaas",
        version=version("cepaas"),
        summary="Complex event processing for IoT",
        lifespan=lifespan,
        docs_url=None,  # FastAPI's two viewers load their scripts from the internet
        redoc_url=None,
        redirect_slashes=False,  # behind a TLS proxy, the redirect would send the token to plain HTTP
        generate_unique_id_function=lambda route: route.name,
    )
    problems.install(application)
    for router in _ROUTERS:
        application.include_router(router)
    openapi.complete(application.openapi())  # FastAPI keeps the document, and serves that same one
    return application
