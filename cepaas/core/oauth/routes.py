from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from authlib.oauth2.rfc8414 import AuthorizationServerMetadata
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool

from cepaas.core import limits
from cepaas.core.errors import Throttled, Unavailable
from cepaas.core.oauth import clients, shapes
from cepaas.core.oauth.desk import TokenDesk
from cepaas.core.oauth.forms import FormRequest
from cepaas.core.oauth.server import GRANTS, Server
from cepaas.core.oauth.shapes import takes_form
from cepaas.core.web.bodies import read_body
from cepaas.core.web.guard import Core
from cepaas.core.web.problems import documented
from cepaas.store import audit


@asynccontextmanager
async def _lifespan(application: FastAPI) -> AsyncIterator[None]:
    state = application.state
    state.oauth_server = Server(state.context.database, state.context.settings.base_url)
    state.token_desk = TokenDesk(state.context.database, state.context.settings.base_url)
    yield


public_router = APIRouter(tags=["OAuth"], lifespan=_lifespan)

_ERRORS = {400: {"model": shapes.OAuthError}, 401: {"model": shapes.OAuthError}, **documented(Unavailable)}


@public_router.post(
    "/oauth/token",
    response_model=shapes.Token,
    responses=_ERRORS,
    openapi_extra=takes_form(shapes.TokenRequest, {"client": []}, {}),
)
async def issue_token(request: Request) -> Response:
    """Trade a device's id and secret, a refresh token or an approved device code for an access token."""
    return await _answer(request, None)


@public_router.post(
    "/oauth/device_authorization",
    response_model=shapes.Codes,
    responses=_ERRORS | documented(Throttled),
    openapi_extra=takes_form(shapes.CodesRequest, {"client": []}, {}),
)
async def authorize_device(request: Request) -> Response:
    """Get a code to show to the device's owner (RFC 8628)."""
    return await _answer(request, "device_authorization")


@public_router.post(
    "/oauth/revoke",
    responses=_ERRORS,
    openapi_extra=takes_form(shapes.AboutToken, {"client": []}, {"bearer": []}, {}),
)
async def revoke_token(request: Request) -> Response:
    """Revoke an access token, or a refresh token and its access tokens, and drop their connections (RFC 7009)."""
    return await _answer(request, "revocation")


@public_router.post(
    "/oauth/introspect",
    response_model=shapes.TokenState,
    responses=_ERRORS,
    openapi_extra=takes_form(shapes.AboutToken, {"client": []}, {"bearer": []}),
)
async def introspect_token(request: Request) -> Response:
    """Say whether a device's token is good, and whose it is (RFC 7662)."""
    return await _answer(request, "introspection")


async def _answer(request: Request, endpoint: str | None) -> Response:
    """From one of Authlib's named endpoints, or from the token endpoint, which has no name."""
    state = request.app.state
    body = await read_body(request, limits.FORM_BODY_BYTES_MAX)
    form = FormRequest(request.headers, body, request.client.host if request.client else "")
    response: Response = await (
        state.token_desk.ask(form)
        if endpoint is None
        else run_in_threadpool(state.oauth_server.create_endpoint_response, endpoint, form)
    )
    if response.status_code == 401:
        refusal = audit.Entry(None, endpoint or "issue_token", detail="the client is unknown", address=form.address)
        state.context.refusals.note(refusal)
    if form.revoked:
        state.context.access_bell.ring()
    return response


@public_router.get("/.well-known/oauth-authorization-server")
async def describe_authorization_server(core: Core) -> dict[str, Any]:
    """Where the endpoints are, and what they support (RFC 8414)."""
    base_url = core.settings.base_url
    return AuthorizationServerMetadata(
        issuer=base_url,
        token_endpoint=f"{base_url}/oauth/token",
        device_authorization_endpoint=f"{base_url}/oauth/device_authorization",
        revocation_endpoint=f"{base_url}/oauth/revoke",
        introspection_endpoint=f"{base_url}/oauth/introspect",
        grant_types_supported=[grant.GRANT_TYPE for grant in GRANTS],
        response_types_supported=[],  # no grant here uses an authorization endpoint
        scopes_supported=[clients.SCOPE],
        token_endpoint_auth_methods_supported=clients.WITH_OR_WITHOUT_SECRET,
        revocation_endpoint_auth_methods_supported=clients.WITH_OR_WITHOUT_SECRET,
        introspection_endpoint_auth_methods_supported=[*clients.WITH_SECRET, "Bearer"],
    )
