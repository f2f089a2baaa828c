"""A tenant's users and API keys."""

from collections.abc import Awaitable, Callable
from functools import partial

from nicegui import ui

from cepaas.console.addresses import ROOT, SET_PASSWORD
from cepaas.console.api import Json
from cepaas.console.frame import page
from cepaas.console.session import Session
from cepaas.console.widgets import blocks, dialogs
from cepaas.console.widgets.dialogs import Field
from cepaas.console.widgets.listing import Cell, Column, Listing, RowAction

_BROWSER_SECONDS_MAX = 10
_ROLES = {
    "admin": "Admin: manages everything",
    "clinician": "Clinician: also edits tables and subscribes",
    "assistant": "Assistant: handles alarms and devices' operations",
    "viewer": "Viewer: reads, and changes nothing",
    "patient": "Patient: only enrolls their own device",
}


@page("/t/{tenant}/people", "Users and keys")
async def people(session: Session) -> None:
    blocks.heading("Users and keys", "People sign in with a password. Programs use a key.")
    await _draw_users(session)
    await _draw_keys(session)


def invite(session: Session, done: Callable[[], Awaitable[None]], role: str = "viewer") -> None:
    async def create(values: Json) -> None:
        await _hand_over(session, partial(session.api.post, "users", body=values))
        await done()

    fields = (
        Field("name", "User name", hint="What they sign in with, such as their email address."),
        Field("full_name", "Full name", required=False),
        Field("role", "Role", role, choices=_ROLES),
    )
    about = "You get a link to send them, with which they choose a password."
    dialogs.form(f"Invite to {session.tenant}", fields, create, "Invite", about=about)


async def _hand_over(session: Session, issue: Callable[[], Awaitable[Json]]) -> None:
    """Only the browser knows the address that is outside any proxy. It is asked first, as a token is given once."""
    origin = await ui.run_javascript("location.origin", timeout=_BROWSER_SECONDS_MAX)
    user = await issue()
    about = (
        f"It is shown only now, and works once, until {session.time(user['reset_expires'])}. "
        f"They then sign in to “{session.tenant}” as “{user['name']}”."
    )
    dialogs.reveal(
        f"Send this to {user['name']}", {"Link": f"{origin}{ROOT}{SET_PASSWORD}#{user['reset_token']}"}, about
    )


async def _draw_users(session: Session) -> None:
    def is_another(user: Json) -> bool:
        return (session.me["kind"], session.me["id"]) != ("user", user["name"])

    def edit(user: Json) -> None:
        async def save(values: Json) -> None:
            await session.api.patch("users", user["name"], body=values)
            await listing.refresh()

        fields = [Field("full_name", "Full name", user["full_name"], required=False)]
        if is_another(user):
            fields.append(Field("role", "Role", user["role"], choices=_ROLES, hint="A new role signs them out."))
        dialogs.form(f"Edit {user['name']}", fields, save)

    def reset(user: Json) -> None:
        consequence = "Their password and any earlier link stop working at once. You get a new link to send them."
        action = partial(_hand_over, session, partial(session.api.post, "users", user["name"], "password-reset"))
        dialogs.confirm(f"Reset the password of {user['name']}?", consequence, "Reset", action)

    def remove(user: Json) -> None:
        consequence = "They are signed out at once. Their devices, and keys that they made, keep working."
        action = partial(session.api.delete, "users", user["name"])
        dialogs.confirm(f"Remove {user['name']}?", consequence, "Remove", action)

    def last_sign_in(user: Json) -> Cell:
        if not user["has_password"]:
            return Cell("no password yet", tone="warn")
        return Cell(session.time(user["last_sign_in"]) or "Never")

    listing = Listing(
        partial(session.api.get, "users", order="newest"),
        [
            Column("User", lambda user: Cell(user["name"], note=user["full_name"] or "")),
            Column("Role", _role),
            Column("Last signed in", last_sign_in),
        ],
        lambda: blocks.empty("group", "No users yet", "Invite the people who watch alarms or look after devices."),
        key=lambda user: user["name"],
        actions=[
            RowAction("Edit", edit),
            RowAction("Reset", reset, is_another),
            RowAction("Remove", remove, is_another),
        ],
        rows_per_page=20,
    )
    with blocks.panel("Users") as actions:
        with actions:
            blocks.button("Invite", partial(invite, session, listing.refresh), icon="person_add", primary=True)
        await listing.start()


async def _draw_keys(session: Session) -> None:
    async def create(values: Json) -> None:
        key = await session.api.post("api-keys", body=values)
        dialogs.reveal(key["name"], {"API key": key["token"]})
        await listing.refresh()

    def revoke(key: Json) -> None:
        whom = "You signed in with it, and are" if key["id"] == session.me["id"] else "Whatever uses it is"
        action = partial(session.api.delete, "api-keys", key["id"])
        dialogs.confirm(f"Revoke {key['name']}?", f"{whom} refused at once. This cannot be undone.", "Revoke", action)

    fields = (Field("name", "Name", hint="What will use it."), Field("role", "Role", "viewer", choices=_ROLES))
    listing = Listing(
        partial(session.api.get, "api-keys", order="newest"),
        [
            Column("Key", lambda key: Cell(key["name"], note=key["id"])),
            Column("Role", _role),
            Column("Created", lambda key: session.time(key["created"])),
        ],
        lambda: blocks.empty("key", "No keys yet", "Make one for each program that calls the API or subscribes."),
        actions=[RowAction("Revoke", revoke)],
        rows_per_page=20,
    )
    with blocks.panel("API keys") as actions:
        with actions:
            blocks.button("New key", partial(dialogs.form, "New API key", fields, create, "Create"), icon="key")
        await listing.start()


def _role(member: Json) -> Cell:
    return Cell(member["role"], tone="info" if member["role"] == "admin" else "neutral")
