"""Bring the registry into line with a file. A device's rows are taken together or not at all."""

import time
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from sqlalchemy.orm import Session

from cepaas.core.devices import service
from cepaas.core.devices.shapes import NewDevice
from cepaas.core.errors import Invalid, Refusal
from cepaas.core.tenants import service as tenants
from cepaas.formats.inventories import Item, read_inventory
from cepaas.formats.options import RecordingError
from cepaas.store import Database, audit
from cepaas.store.models import Device

# The engine waits for the same lock to write alarms, and SQLite's waiters must find it free when they look.
_DEVICES_PER_WRITE = 100
_PAUSE_SECONDS = 0.02


class Created(BaseModel):
    line: int
    id: str
    client_id: str | None
    client_secret: str | None = Field(description="Shown this once. A dry run makes none.")


class RowError(BaseModel):
    line: int
    id: str | None
    message: str


class ImportReport(BaseModel):
    created: list[Created] = []
    updated: list[str] = []
    unchanged: int = 0
    errors: list[RowError] = []
    notes: list[str] = []


def run(database: Database, tenant: str, content: bytes, entry: audit.Entry, *, dry_run: bool) -> ImportReport:
    """`entry` says who is importing. Each device that changes gets one like it in the audit log."""
    try:
        inventory = read_inventory(content)
    except RecordingError as error:
        raise Invalid(f"line {error.line}: {error.message}" if error.line else error.message) from None
    errors = [RowError(line=line, id=device, message=message) for line, device, message in inventory.faults]
    report = ImportReport(errors=errors, notes=inventory.notes)
    for start in range(0, len(inventory.items), _DEVICES_PER_WRITE):
        time.sleep(_PAUSE_SECONDS if start else 0)
        _apply(database, tenant, inventory.items[start : start + _DEVICES_PER_WRITE], report, entry, dry_run=dry_run)
    report.errors.sort(key=lambda error: error.line)
    return report


def _apply(
    database: Database, tenant: str, items: Sequence[Item], report: ImportReport, entry: audit.Entry, *, dry_run: bool
) -> None:
    with database.write() as session, session.begin_nested() as changes:
        home = tenants.lock(session, tenant)
        if dry_run:
            home.device_count += len(report.created)  # those rolled back so far count towards the quota too
        known = service.find_all(session, tenant, [item.id for item in items])
        new: list[tuple[Item, dict[str, Any]]] = []
        for item in items:
            try:
                columns = _checked(item, list(item.sensors.values()))
                if item.id not in known:
                    new.append((item, columns))
                elif changed := _update(session, known[item.id], item, columns):
                    report.updated.append(item.id)
                    _audit(session, entry, item, f"changed {', '.join(changed)}")
                else:
                    report.unchanged += 1
            except Refusal as refusal:
                report.errors.append(RowError(line=item.line, id=item.id, message=str(refusal)))
            except ValidationError as error:
                report.errors.append(_row_error(item, error))
        for item, device in _create(session, tenant, new, report):
            client_id, secret = (None, None) if dry_run else (device.client_id, service.give_secret(session, device))
            report.created.append(Created(line=item.line, id=item.id, client_id=client_id, client_secret=secret))
            _audit(session, entry, item, "created")
        if dry_run:
            changes.rollback()


def _update(session: Session, device: Device, item: Item, columns: dict[str, Any]) -> list[str]:
    if item.sensors:
        sensors = {sensor["id"]: sensor for sensor in device.sensors}
        sensors |= {name: sensors.get(name, {}) | sensor for name, sensor in item.sensors.items()}
        columns = _checked(item, list(sensors.values()))
    return service.change(session, device, columns)


def _audit(session: Session, entry: audit.Entry, item: Item, detail: str) -> None:
    audit.record(session, entry._replace(target=f"devices/{item.id}", detail=detail))


def _create(
    session: Session, tenant: str, new: list[tuple[Item, dict[str, Any]]], report: ImportReport
) -> list[tuple[Item, Device]]:
    """All at once, which is several times quicker, or else one by one to learn which are refused."""
    if not new:
        return []
    try:
        devices = service.create_all(session, tenant, {item.id: columns for item, columns in new})
    except Refusal as refusal:
        if len(new) > 1:
            return [created for one in new for created in _create(session, tenant, [one], report)]
        report.errors.append(RowError(line=new[0][0].line, id=new[0][0].id, message=str(refusal)))
        return []
    return [(item, device) for (item, _), device in zip(new, devices, strict=True)]


def _checked(item: Item, sensors: list[dict[str, Any]]) -> dict[str, Any]:
    """The columns that the file sets, held to the same rules as a request."""
    given = item.fields | ({"sensors": sensors} if sensors else {})
    return NewDevice.model_validate({"id": item.id, **given}).model_dump(mode="json", include=set(given))


def _row_error(item: Item, error: ValidationError) -> RowError:
    first = error.errors()[0]
    line, where = item.line, first["loc"]
    if where[0] == "sensors" and len(where) > 1 and isinstance(first["input"], dict):
        line = item.sensor_lines.get(first["input"]["id"], line)
    return RowError(line=line, id=item.id, message=f"{where[0]}: {first['msg'].removeprefix('Value error, ')}")
