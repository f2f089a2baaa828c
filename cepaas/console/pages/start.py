"""Where each kind of user begins, and their own account."""

from fastapi.responses import RedirectResponse
from nicegui import app
from starlette.requests import Request

from cepaas.console.addresses import ROOT
from cepaas.console.api import Json, Refused
from cepaas.console.frame import page
from cepaas.console.session import SCOPE_KEY, Session
from cepaas.console.widgets import blocks, dialogs
from cepaas.console.widgets.dialogs import Field


@app.get("/")
def begin(request: Request) -> RedirectResponse:
    session: Session = request.scope[SCOPE_KEY]
    if session.may("operate"):
        return RedirectResponse(f"{ROOT}/tenants")
    return RedirectResponse(
        ROOT + (session.at(session.me["tenant"]).link("overview") if session.may("read") else "/account")
    )


@page("/account", "Your account")
async def account(session: Session) -> None:
    async def change_password(values: Json) -> None:
        if values.pop("again") != values["new_password"]:
            raise Refused(422, {"detail": "the two new passwords are not the same"})
        await session.server.post("me", "password", body=values)
        blocks.say("Your password is changed, and your other sign-ins have ended.")

    fields = (
        Field("current_password", "Current password", kind="password"),
        Field("new_password", "New password", kind="password", hint="At least 12 characters."),
        Field("again", "The same again", kind="password"),
    )
    me = session.me
    with blocks.heading("Your account"):
        if me["kind"] == "user":
            blocks.button("Change password", lambda: dialogs.form("Change password", fields, change_password, "Change"))
    with blocks.panel():
        blocks.facts(
            {
                "Name": me["id"],
                "Organisation": me["tenant"],
                "Role": me["role"],
                "Signed in until": session.time(me["expires"]),
                "Times are shown in": str(session.zone),
            }
        )
