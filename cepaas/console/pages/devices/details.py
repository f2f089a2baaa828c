"""What is known of a device, and where it is."""

from functools import partial

from nicegui import ui

from cepaas.console.api import Json
from cepaas.console.pages.devices import describing, wording
from cepaas.console.session import Session
from cepaas.console.widgets import blocks, live


async def draw(session: Session, device_id: str) -> None:
    async def fetch() -> Json:
        device: Json = await session.api.get("devices", device_id)
        return device | {"last_seen": None, "last_reading": None}  # or each reading would take the focus

    def draw_panels(device: Json) -> None:
        _draw_registration(session, device)
        _draw_location(session, device)

    with ui.element().classes("w-full grid gap-4 md:grid-cols-2"):
        await live.drawn(fetch, draw_panels)
    await describing.sensors_panel(session, device_id)


def _draw_registration(session: Session, device: Json) -> None:
    with blocks.panel("Registration") as actions:
        if device["has_pin"] and session.may("command"):
            with actions:
                blocks.button("Change PIN", partial(describing.change_pin, session, device["id"]))
        blocks.facts(
            {
                "Id": device["id"],
                "Client id": device["client_id"],
                "Hardware id": device["hardware_id"],
                "Ownership": wording.OWNERSHIPS[device["ownership"]],
                "Owner": device["owner"],
                "Groups": ", ".join(device["groups"]),
                "Tags": ", ".join(device["tags"]),
                "Added": session.time(device["created"]),
                "Last check-in": session.time(device["last_check_in"]),
            }
        )


def _draw_location(session: Session, device: Json) -> None:
    facts = {level.capitalize(): device[level] for level in ("location", "place", "node")}
    with blocks.panel("Location"):
        if position := device["position"]:
            latitude, longitude, accuracy = position["latitude"], position["longitude"], position["accuracy"]
            facts["Position"] = f"{_degrees(latitude, 'NS')}, {_degrees(longitude, 'EW')}"
            facts["Accuracy"] = None if accuracy is None else f"within {accuracy:,.0f} m"
            facts["Reported"] = session.time(position["at"])
            blocks.facts(facts)
            # The user's own map opens it, so no other host learns where a patient is until they choose to.
            ui.link("Open in your map app", f"geo:{latitude:.6f},{longitude:.6f}")
        else:
            blocks.facts(facts)
            ui.label('It has not reported a position. The operation "Locate" asks it for one.').classes("soft")


def _degrees(angle: float, hemispheres: str) -> str:
    return f"{abs(angle):.5f}° {hemispheres[angle < 0]}"
