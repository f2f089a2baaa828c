"""A device and its owner. The device speaks through oauthlib, which shares no code with the server's Authlib."""

from urllib.parse import parse_qsl

from oauthlib.oauth2 import DeviceClient, OAuth2Error

from tests.core.harness import PASSWORD, new_address

SOFTWARE = "bedside-app"
PIN = "2468"


class Gadget:
    """`http` is any httpx client for the server."""

    def __init__(self, http, auth=None, **fields):
        self.http, self.auth = http, auth
        self.oauth = DeviceClient(SOFTWARE)
        form = {"client_id": SOFTWARE, **fields}
        answer = http.post("/oauth/device_authorization", data=form, auth=auth, headers={"test-address": new_address()})
        self.codes = answer.raise_for_status().json()

    def poll(self):
        """The tokens, or oauthlib's exception."""
        return self._token(self.oauth.prepare_request_body(self.codes["device_code"], include_client_id=True))

    def refresh(self, tokens):
        return self._token(self.oauth.prepare_refresh_body(refresh_token=tokens["refresh_token"]))

    def _token(self, body):
        answer = self.http.post("/oauth/token", data=dict(parse_qsl(body)), auth=self.auth)
        return DeviceClient(SOFTWARE).parse_request_body_response(answer.text)

    def review(self, tenant, user="ann", **changes):
        body = {"user_code": self.codes["user_code"], "organisation": tenant, "user": user, "password": PASSWORD}
        return self.http.post("/api/v1/device-requests/review", json=body | changes)

    def decide(self, review, verb="approve", **choices):
        ticket = review.raise_for_status().json()["ticket"]
        return self.http.post(f"/api/v1/device-requests/{verb}", json={"ticket": ticket, **choices})

    def approve(self, tenant, user="ann"):
        self.decide(self.review(tenant, user), ownership="byod", pin=PIN).raise_for_status()
        return self


def outcome(call, *arguments):
    """What a call gives, or its OAuth error code."""
    try:
        return call(*arguments)
    except OAuth2Error as error:
        return error.error


def works(ward, tokens):
    return ward.call("POST", "/streams/HR", tokens["access_token"], json={}).status_code == 204
