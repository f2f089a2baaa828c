"""What a device sent that left no other trace: what it was refused, and the resends that `@unique` dropped.

The rest of what became of its messages is in the raw history and the dead letters. So a device that is working costs
nothing here, and one that is not costs a few rows.
"""

import hashlib
import threading
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, func, or_, select, update
from sqlalchemy.orm import Session

from cepaas.store.database import Database
from cepaas.store.models import Device, now_ms
from cepaas.store.models.fleet import DeviceLoss
from cepaas.store.models.history import Erasure
from cepaas.store.quoting import printable

KEPT_MAX = 50  # of each kind, for each device
TEXT_CHARACTERS_MAX = 400
UNSAVED_MAX = 50_000  # in one process
ROWS_PER_WRITE = 500  # the engine waits for the same lock to write alarms


class Kind(StrEnum):
    REFUSED = "refused"
    DUPLICATE = "duplicate"


class Loss(NamedTuple):
    kind: Kind
    reason: str
    stream: str | None = None
    app: str | None = None
    arrived_us: int | None = None  # names one message. Without it, repeats share a row


class _Repeats(NamedTuple):
    ts_ms: int
    times: int


_Sender = tuple[str, str]  # a tenant and a device

# A replay of the log reports the same loss at the same time, and so adds nothing.
_COUNT_REPEATS = (
    update(DeviceLoss)
    .where(
        DeviceLoss.device == bindparam("serial_of"),
        DeviceLoss.key == bindparam("key_of"),
        DeviceLoss.ts_ms < bindparam("at_ms"),
    )
    .values(ts_ms=bindparam("at_ms"), count=DeviceLoss.count + bindparam("times"))
)
_FORGET_OLDEST = delete(DeviceLoss).where(
    DeviceLoss.serial.in_(
        select(DeviceLoss.serial)
        .where(DeviceLoss.device == bindparam("serial_of"), DeviceLoss.kind == bindparam("kind_of"))
        .order_by(DeviceLoss.ts_ms.desc(), DeviceLoss.serial.desc())
        .offset(KEPT_MAX)
    )
)


class Losses:
    """Gathers losses in memory. Noting one never waits for the database, and any thread may do it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._unsaved: dict[_Sender, dict[Loss, _Repeats]] = {}  # the longest waiting first
        self._count = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._count

    def refused(self, tenant: str | None, device: str | None, reason: str, stream: str | None = None) -> None:
        """Nothing is noted of a party that is not a device."""
        if tenant and device:
            self.note(tenant, device, Loss(Kind.REFUSED, reason, stream), now_ms())

    def note(self, tenant: str, device: str, loss: Loss, ts_ms: int, times: int = 1) -> None:
        loss = loss._replace(reason=loss.reason[: 2 * TEXT_CHARACTERS_MAX])  # it may quote a whole request
        with self._lock:
            if self._count >= UNSAVED_MAX:
                return
            unsaved = self._unsaved.setdefault((tenant, device), {})
            if earlier := unsaved.pop(loss, None):
                times += earlier.times
            elif len(unsaved) == KEPT_MAX:
                del unsaved[next(iter(unsaved))]
            else:
                self._count += 1
            unsaved[loss] = _Repeats(ts_ms, times)

    def save_some(self) -> None:
        """Raises SQLAlchemyError, and those are then given up: they explain a fault, and decide nothing."""
        some: dict[_Sender, dict[Loss, _Repeats]] = {}
        with self._lock:
            left = max(0, self._count - ROWS_PER_WRITE)
            while self._count > left:
                sender = next(iter(self._unsaved))
                some[sender] = self._unsaved.pop(sender)
                self._count -= len(some[sender])
        if some:
            with self._database.write() as session:
                self._save(session, list(_rows(session, some)))

    def _save(self, session: Session, rows: list[dict[str, Any]]) -> None:
        if not rows:
            return
        repeats = [
            {"serial_of": row["device"], "key_of": row["key"], "at_ms": row["ts_ms"], "times": row["count"]}
            for row in rows
        ]
        grown = {(row["device"], row["kind"]) for row in rows}
        connection = session.connection()
        connection.execute(_COUNT_REPEATS, repeats)
        connection.execute(self._database.insert_new(DeviceLoss), rows)
        connection.execute(_FORGET_OLDEST, [{"serial_of": device, "kind_of": kind} for device, kind in grown])


def _rows(session: Session, by_sender: Mapping[_Sender, Mapping[Loss, _Repeats]]) -> Iterator[dict[str, Any]]:
    """Leaves out what an erasure covers, and what an earlier device with the same id sent."""
    erased_ms = (
        select(func.max(Erasure.requested_ms))
        .where(Erasure.tenant == Device.tenant, or_(Erasure.device == Device.id, Erasure.device.is_(None)))
        .scalar_subquery()
    )
    ids_by_tenant: dict[str, list[str]] = {}
    for tenant, device in by_sender:
        ids_by_tenant.setdefault(tenant, []).append(device)
    for tenant, ids in ids_by_tenant.items():
        known = select(Device.id, Device.serial, Device.created_ms, erased_ms).where(Device.tenant == tenant)
        for device, serial, created_ms, last_erased_ms in session.execute(known.where(Device.id.in_(ids))).all():
            for loss, (ts_ms, times) in by_sender[tenant, device].items():
                if ts_ms >= created_ms and ts_ms > (last_erased_ms or 0):
                    yield {"device": serial, "ts_ms": ts_ms, "count": times, **_columns(loss)}


def _columns(loss: Loss) -> dict[str, Any]:
    return {
        "key": hashlib.blake2b(ascii((loss.kind.value, *loss[1:])).encode(), digest_size=16).digest(),
        "kind": loss.kind,
        "reason": printable(loss.reason, TEXT_CHARACTERS_MAX),
        "stream": loss.stream and printable(loss.stream, TEXT_CHARACTERS_MAX),
        "app": loss.app,
    }


def erase(session: Session, tenant: str, device: str | None) -> None:
    """A device's or, with None, all of the tenant's."""
    serials = select(Device.serial).where(Device.tenant == tenant)
    if device is not None:
        serials = serials.where(Device.id == device)
    session.connection().execute(delete(DeviceLoss).where(DeviceLoss.device.in_(serials)))
