"""Changes to a device that more than one column must agree on."""

from collections.abc import Mapping, Sequence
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


def add(session: Session, devices: Sequence[Device]) -> None:
    """Save new devices, with the indexes that searches use."""
    for device in devices:
        _tidy(device)
    session.add_all(devices)
    session.flush()
    _index(session, devices)


def describe(session: Session, device: Device, columns: Mapping[str, Any]) -> None:
    """Change these columns of a device, and the indexes with them."""
    for name, value in columns.items():
        setattr(device, name, value)
    _tidy(device)
    if not columns.keys().isdisjoint(("groups", "tags", "sensors")):
        for model in (DeviceLabel, Sensor):
            session.connection().execute(delete(model).where(model.device == device.serial))
        _index(session, [device])


def _tidy(device: Device) -> None:
    device.groups, device.tags = sorted(set(device.groups or ())), sorted(set(device.tags or ()))
    device.sensors = device.sensors or []
    device.search_text = _search_text(device)


def _index(session: Session, devices: Sequence[Device]) -> None:
    labels: list[dict[str, Any]] = []
    sensors: list[dict[str, Any]] = []
    for device in devices:
        key = {"tenant": device.tenant, "device": device.serial}
        labels += [key | {"kind": "group", "value": group} for group in device.groups]
        labels += [key | {"kind": "tag", "value": tag} for tag in device.tags]
        sensors += [key | sensor for sensor in device.sensors]
    for model, rows in ((DeviceLabel, labels), (Sensor, sensors)):
        if rows:
            session.connection().execute(insert(model), rows)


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
