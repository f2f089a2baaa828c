"""Authlib's authorization server, joined to our store. It blocks, so routes call it from a thread."""

from collections.abc import Mapping
from typing import Any

from authlib.oauth2.rfc6749 import (
    AuthorizationServer,
    ClientCredentialsGrant,
    ClientMixin,
    InvalidClientError,
    InvalidRequestError,
    OAuth2Request,
)
from authlib.oauth2.rfc6749.requests import BasicOAuth2Payload
from authlib.oauth2.rfc6749.responses import JsonResponse as TokenResponse
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers

from cepaas.access import Principal
from cepaas.core import limits
from cepaas.core.oauth import service
from cepaas.store import Database, credentials
from cepaas.store.credentials import Form

SCOPE = "publish"


class Client(ClientMixin):
    """Whoever claims a client id. A plain device id is unique only within a tenant, so the secret says who it is."""

    def __init__(self, database: Database, client_id: str) -> None:
        self._database = database
        self._client_id = client_id
        self.device: Principal | None = None

    def check_client_secret(self, client_secret: str) -> bool:
        self.device = credentials.authenticate_client(self._database, self._client_id, client_secret)
        return self.device is not None

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return method in _ClientCredentials.TOKEN_ENDPOINT_AUTH_METHODS

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type == _ClientCredentials.GRANT_TYPE

    def get_allowed_scope(self, scope: str | None) -> str:
        return SCOPE  # RFC 6749, 3.3: a server may ignore what was asked for, if it says what it granted


class _ClientCredentials(ClientCredentialsGrant[Client, None]):
    TOKEN_ENDPOINT_AUTH_METHODS = ["client_secret_basic", "client_secret_post"]  # noqa: RUF012

    def create_token_response(self) -> TokenResponse:
        """As Authlib's own, which would write the token to the debug log."""
        token = self.generate_token(scope=self.request.scope)
        self.save_token(token)
        return TokenResponse(token, headers=self.TOKEN_RESPONSE_HEADER)


class _FormRequest(OAuth2Request[Client, None]):
    def __init__(self, headers: Headers, fields: Mapping[str, str]) -> None:
        # Authlib refuses a URI that is neither HTTPS nor loopback. Whether plain HTTP will do is the operator's choice
        # for the whole server, and behind a proxy the request's own URI does not tell.
        super().__init__("POST", "https://localhost/oauth/token", headers=headers)
        self.payload = BasicOAuth2Payload(fields)

    @property
    def form(self) -> Mapping[str, str]:
        return self.payload.data


class Server(AuthorizationServer[Client, None, JSONResponse]):
    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database
        self.register_grant(_ClientCredentials)
        self.register_token_generator("default", _new_token)

    def create_oauth2_request(self, request: tuple[Headers, list[tuple[str, str]]]) -> _FormRequest:
        headers, pairs = request
        fields = dict(pairs)
        if len(fields) < len(pairs):
            raise InvalidRequestError("A parameter is given more than once.")
        if "grant_type" not in fields:
            raise InvalidRequestError("Send grant_type=client_credentials in a URL-encoded form.")
        return _FormRequest(headers, fields)

    def query_client(self, client_id: str) -> Client:
        return Client(self._database, client_id)

    def save_token(self, token: dict[str, Any], request: OAuth2Request[Client, None]) -> None:
        device = request.client.device
        assert device is not None
        if not service.save_access_token(self._database, device, token["access_token"], token["expires_in"]):
            raise InvalidClientError(status_code=401)

    def handle_response(
        self, status: int | None, body: dict[str, Any] | str | None, headers: list[tuple[str, str]]
    ) -> JSONResponse:
        return JSONResponse(body, status or 200, dict(headers))

    def send_signal(self, name: str, *args: Any, **kwargs: Any) -> None:
        """Nothing listens."""


def _new_token(*, scope: str, request: object, **_: object) -> dict[str, Any]:
    token = credentials.new_secret(Form.ACCESS_TOKEN)
    return {"access_token": token, "token_type": "Bearer", "expires_in": limits.TOKEN_SECONDS, "scope": scope}
