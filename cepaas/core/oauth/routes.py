from typing import Literal
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from cepaas.core import limits
from cepaas.core.errors import Unavailable
from cepaas.core.oauth.server import Server
from cepaas.core.web.bodies import read_body
from cepaas.core.web.guard import Core
from cepaas.core.web.problems import documented

router = APIRouter(prefix="/oauth", tags=["OAuth"])


class TokenRequest(BaseModel):
    grant_type: Literal["client_credentials"]
    client_id: str = ""
    client_secret: str = ""


class Token(BaseModel):
    access_token: str
    token_type: Literal["Bearer"]
    expires_in: int
    scope: str


class OAuthError(BaseModel):
    """RFC 6749, section 5.2."""

    error: str
    error_description: str = ""


_FORM = {"application/x-www-form-urlencoded": {"schema": TokenRequest.model_json_schema()}}


@router.post(
    "/token",
    response_model=Token,
    responses={400: {"model": OAuthError}, 401: {"model": OAuthError}, **documented(Unavailable)},
    openapi_extra={"security": [{"client": []}, {}], "requestBody": {"required": True, "content": _FORM}},
)
async def issue_token(request: Request, core: Core) -> Response:
    """Trade a device's id and secret, sent by HTTP Basic or in the form, for an access token."""
    body = await read_body(request, limits.FORM_BODY_BYTES_MAX)
    fields = parse_qsl(body.decode(errors="replace"))
    return await run_in_threadpool(Server(core.database).create_token_response, (request.headers, fields))
