"""Changes to a device that more than one column must agree on."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, delete, insert, select
from sqlalchemy.orm import Session

from cepaas.store import credentials
from cepaas.store.models import Device, DeviceLabel, Sensor, now_ms


class Ownership(StrEnum):
    BYOD = "byod"  # personal
    COPE = "cope"  # the company's


class Suspension(StrEnum):
    """Who suspended a device."""

    MANUAL = "manual"
    POLICY = "policy"


def in_group(tenant: str, group: str) -> ColumnElement[bool]:
    return _labelled(tenant, "group", group)


def has_tag(tenant: str, tag: str) -> ColumnElement[bool]:
    return _labelled(tenant, "tag", tag)


def _labelled(tenant: str, kind: str, value: str) -> ColumnElement[bool]:
    return Device.serial.in_(select(DeviceLabel.device).filter_by(tenant=tenant, kind=kind, value=value))


def describe(session: Session, device: Device, fields: Mapping[str, Any]) -> None:
    """Save these columns of a device, new or old, with the indexes that searches use."""
    is_new = device not in session
    for name, value in fields.items():
        setattr(device, name, value)
    device.groups, device.tags = sorted(set(device.groups or ())), sorted(set(device.tags or ()))
    device.sensors = device.sensors or []
    device.search_text = _search_text(device)
    session.add(device)
    session.flush()

    def index(model: type[DeviceLabel | Sensor], rows: list[dict[str, Any]]) -> None:
        if not is_new:
            session.connection().execute(delete(model).where(model.device == device.serial))
        if rows:
            key = {"tenant": device.tenant, "device": device.serial}
            session.connection().execute(insert(model), [row | key for row in rows])

    if "groups" in fields or "tags" in fields:
        groups = [{"kind": "group", "value": group} for group in device.groups]
        index(DeviceLabel, groups + [{"kind": "tag", "value": tag} for tag in device.tags])
    if "sensors" in fields:
        index(Sensor, device.sensors)


def _search_text(device: Device) -> str:
    words = [device.id, device.name, device.hardware_id, device.owner, device.location, device.place, device.node]
    words += [*device.groups, *device.tags]
    words += [sensor[key] for sensor in device.sensors for key in ("id", "type", "unit")]
    return "\n".join(filter(None, words)).casefold()


def disown(session: Session, tenant: str, user: str) -> None:
    """For a user who is being removed: the next user with that name must not inherit the devices."""
    for device in session.scalars(select(Device).filter_by(tenant=tenant, owner=user)).all():
        describe(session, device, {"owner": None})


def suspend(session: Session, device: Device, by: Suspension) -> bool:
    """Says whether anything changed. Ring the access bell after the commit."""
    if device.suspended_by in (by, Suspension.MANUAL):
        return False
    device.suspended_ms, device.suspended_by = device.suspended_ms or now_ms(), by
    credentials.announce(session)
    return True


def resume(session: Session, device: Device, by: Suspension) -> bool:
    """Says whether anything changed. A person may lift any suspension, and a policy only its own."""
    if device.suspended_ms is None or (by is Suspension.POLICY and device.suspended_by != by):
        return False
    device.suspended_ms = device.suspended_by = None
    credentials.announce(session)
    return True
