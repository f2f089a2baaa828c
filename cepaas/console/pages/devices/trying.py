"""A new secret, shown once, with commands that send a first reading."""

import shlex
from urllib.parse import urlsplit

from nicegui import ui

from cepaas.console.api import Json
from cepaas.console.session import Session
from cepaas.console.widgets import blocks, dialogs

_STREAM = "Test"
_READING = '{"value": 1}'


async def reveal(session: Session, device_id: str, credential: Json, *, link: bool = True) -> None:
    endpoints = await session.api.get("device-endpoints")
    with dialogs.dialog(f"The secret of {device_id}", wide=True) as shown:
        shown.props("no-backdrop-dismiss")
        ui.label("Copy it now: it is shown only this once.").classes("soft")
        dialogs.copyable("Client id", credential["client_id"])
        dialogs.copyable("Client secret", credential["client_secret"])
        for title, command in commands(endpoints, str(session.tenant), device_id, credential).items():
            _draw_command(title, command)
        with ui.row().classes("justify-end items-center gap-4"):
            if link:
                ui.link("Watch its messages", session.link("devices", device_id, tab="messages"), new_tab=True)
            blocks.button("Done", shown.close, primary=True)


def commands(endpoints: Json, tenant: str, device_id: str, credential: Json) -> dict[str, str]:
    """For a POSIX shell."""
    client_id, secret = credential["client_id"], credential["client_secret"]
    broker, api = urlsplit(endpoints["mqtt"]), endpoints["http"]
    address = ["-h", str(broker.hostname), "-p", str(broker.port), *["--tls-use-os-certs"] * (broker.scheme == "mqtts")]
    message = ["-q", "1", "-t", f"{tenant}/raw/{device_id}/{_STREAM}", "-m", _READING]
    publish = shlex.join(["mosquitto_pub", *address, "-u", client_id, "-P", secret, *message])
    grant = ["curl", "-s", "-u", f"{client_id}:{secret}", "-d", "grant_type=client_credentials", f"{api}/oauth/token"]
    post = shlex.join(["-d", _READING, f"{api}/api/v1/tenants/{tenant}/streams/{_STREAM}"])
    token = f"TOKEN=$({shlex.join(grant)} | grep -o 'cepaas_token_[0-9a-f]*')"
    return {
        "Try it over MQTT": publish,
        "Or over HTTP": f'{token}\ncurl -H "Authorization: Bearer $TOKEN" {post}',
    }


def _draw_command(title: str, command: str) -> None:
    with ui.element():
        with ui.row().classes("items-center justify-between"):
            ui.label(title).classes("font-medium")
            blocks.copy_button("Copy the command", command)
        blocks.verbatim(command)
