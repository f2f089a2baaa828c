"""Enrolling a device by the code that it shows: the public page's steps, for a user who is signed in."""

from functools import partial

from nicegui import ui

from cepaas.console.api import Json, Refused
from cepaas.console.pages.devices import wording
from cepaas.console.session import Session
from cepaas.console.widgets import blocks, dialogs
from cepaas.console.widgets.dialogs import Field

PIN_FIELDS = (
    Field("pin", "Choose a PIN", kind="password", hint="4 to 12 digits."),
    Field("again", "The PIN again", kind="password"),
)
_OWNERS = {
    "byod": "I do. Locking or wiping it needs my PIN",
    "cope": "The organisation does. It can lock or wipe it without asking",
}


def confirmed_pin(values: Json) -> Json:
    """What was typed into a form with `PIN_FIELDS`, without the repeat."""
    if values.get("pin") != values.get("again"):
        raise Refused(422, {"detail": "the two PINs are not the same"})
    return {name: value for name, value in values.items() if name != "again"}


def ask_for_code(session: Session) -> None:
    field = Field("user_code", "Code", hint="Eight letters, such as WDJB-MJHT.")
    about = "Type the code that the device shows. You become its owner."
    dialogs.form("Enroll a device", [field], partial(_review, session), "Continue", about=about)


async def _review(session: Session, code: Json) -> None:
    _Decision(session, code, await session.api.post("device-requests", "review", body=code)).draw()


class _Decision:
    def __init__(self, session: Session, code: Json, request: Json) -> None:
        self._session = session
        self._code = code
        self._request = request
        self._accepted: ui.checkbox | None = None
        self._owner: ui.radio | None = None

    def draw(self) -> None:
        request = self._request
        with (
            dialogs.dialog("Is this your device?") as self._dialog,
            ui.element("form").classes("flex flex-col flex-nowrap gap-3") as form,
        ):
            form.on("submit.prevent", js_handler="() => {}")
            warning = "Go on only if the device is in front of you and shows this code. If it was sent to you, deny it."
            ui.label(warning).classes("soft")
            blocks.facts(
                {
                    "Code": self._code["user_code"].upper(),
                    "Device": request["device_id"],
                    "Hardware id": request["hardware_id"],
                    "Calls itself": request["software"],
                    "Asking from": request["address"],
                }
            )
            self._draw_agreement()
            self._draw_ownership()
            self._pins = {field.name: dialogs.control(field) for field in PIN_FIELDS if request["needs_pin"]}
            self._problem = blocks.notice("", "bad")
            self._problem.visible = False
            with ui.row().classes("justify-end gap-2"):
                blocks.button("Deny", self._deny)
                blocks.button("Enroll this device", self._approve, primary=True).props("type=submit")

    def _draw_agreement(self) -> None:
        if agreement := self._request["agreement"]:
            ui.label(f"Agreement, version {agreement['version']}").classes("font-medium")
            text = ui.label(agreement["text"]).props("role=region aria-label=Agreement tabindex=0")
            text.classes("notice tone-neutral max-h-40 overflow-y-auto whitespace-pre-wrap")
            self._accepted = ui.checkbox("I have read and accept this agreement").props("dense")

    def _draw_ownership(self) -> None:
        if registered := self._request["ownership"]:
            kind = wording.OWNERSHIPS[registered].lower()
            keeps = "" if self._request["needs_pin"] else ", and keeps its PIN"
            ui.label(f"It is registered already, as {kind}. Enrolling it ends any earlier enrollment{keeps}.")
        else:
            ui.label("Who owns it?").classes("font-medium")
            self._owner = ui.radio(_OWNERS).props('dense aria-label="Who owns it?"').classes("flex flex-col gap-2")

    async def _approve(self) -> None:
        is_accepted = self._accepted and self._accepted.value
        choices = {
            "ticket": self._request["ticket"],
            "agreement_version": self._request["agreement"]["version"] if is_accepted else None,
            "ownership": self._owner.value if self._owner else None,
            **{name: box.value for name, box in self._pins.items()},
        }
        try:
            device = await self._session.server.post("device-requests", "approve", body=confirmed_pin(choices))
        except Refused as refusal:
            self._problem.text, self._problem.visible = str(refusal), True
            await self._show_any_new_agreement(refusal)
        else:
            self._dialog.close()
            blocks.say(f"{device['device_id']} is enrolled.")

    async def _show_any_new_agreement(self, refusal: Refused) -> None:
        if refusal.status == 409:
            seen = self._request["agreement"]
            self._request = await self._session.api.post("device-requests", "review", body=self._code)
            if self._request["agreement"] != seen:
                self._dialog.close()
                self.draw()
                self._problem.text, self._problem.visible = str(refusal), True

    async def _deny(self) -> None:
        await self._session.server.post("device-requests", "deny", body={"ticket": self._request["ticket"]})
        self._dialog.close()
        blocks.say("The device is denied.")
