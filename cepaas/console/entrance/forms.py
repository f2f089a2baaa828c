"""Signing in and out, and choosing a password. These are plain forms, so a stranger costs the server no state."""

import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import parse_qsl

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp

from cepaas.console import addresses
from cepaas.console.addresses import ROOT
from cepaas.console.api import Api, Refused
from cepaas.console.entrance import browser

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
)
_OWN_PAGE = re.compile(rf"{ROOT}/[\w.~%/?=&+:-]*", re.ASCII)


class Forms:
    def __init__(self, application: ASGIApp) -> None:
        self._application = application

    async def sign_in(self, request: Request) -> Response:
        if request.method != "POST":
            return page("sign_in.html", request.query_params)
        form = await _fields(request)
        try:
            token = await self._token(request, form)
        except Refused as refusal:
            return page("sign_in.html", form, refusal)
        following = form.get("next", "")
        response = RedirectResponse(following if _OWN_PAGE.fullmatch(following) else f"{ROOT}/", 303)
        browser.remember(response, request, token)
        return response

    async def sign_out(self, request: Request) -> Response:
        response = RedirectResponse(ROOT + addresses.SIGN_IN, 303)
        if request.method == "POST":
            with suppress(Refused):  # it has ended already, or is a key, which outlives its use here
                await Api.connect(self._application, request, browser.token_of(request)).post("sign-out")
            browser.forget(response)
        return response

    async def set_password(self, request: Request) -> Response:
        """An admin's link holds the token after a #, which no browser sends and so no proxy logs."""
        if request.method != "POST":
            return page("set_password.html", {})
        form = await _fields(request)
        body = {"token": form.get("token", "").strip(), "password": form.get("password", "")}
        try:
            if body["password"] != form.get("password_again"):
                raise Refused(422, {"detail": "the two passwords are not the same"})
            await Api.connect(self._application, request, None).post("password-reset", body=body)
        except Refused as refusal:
            return page("set_password.html", form, refusal)
        return RedirectResponse(f"{ROOT}{addresses.SIGN_IN}?password_set=1", 303)

    async def _token(self, request: Request, form: Mapping[str, str]) -> str:
        if "token" in form:
            if (token := browser.as_token(form["token"])) is None:
                raise Refused(401, {"detail": "that is not a token: it is empty, or has spaces or unusual characters"})
            await Api.connect(self._application, request, token).get("me")
            return token
        body = {name: form.get(name, "") for name in ("organisation", "user", "password")}
        return str((await Api.connect(self._application, request, None).post("sign-in", body=body))["token"])


def page(template: str, form: Mapping[str, str], refusal: Refused | None = None) -> Response:
    html = _TEMPLATES.get_template(template).render(root=ROOT, form=form, problem=str(refusal or ""))
    return HTMLResponse(html, refusal.status if refusal else 200)


async def _fields(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True))
