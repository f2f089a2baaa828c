"""Whether each device is connected, and its last reading. Both are written many devices at a time."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import bindparam, exists, func, select, update
from sqlalchemy.orm import Session

from cepaas.store.models import Device
from cepaas.store.models.history import Erasure

READING_BYTES_MAX = 1024  # of a larger payload, only the time and the stream are kept


class Presence(NamedTuple):
    online: bool
    at_ms: int


class Reading(NamedTuple):
    tenant: str
    device: str
    at_ms: int
    stream: str | None
    payload: bytes


_SET_PRESENCE = (
    update(Device)
    .where(Device.client_id == bindparam("identity"))
    .values(online=bindparam("is_online"), presence_ms=bindparam("at_ms"))
)
_SET_READING = (
    update(Device)
    .where(
        Device.tenant == bindparam("of_tenant"),
        Device.id == bindparam("device"),
        # The log is read again after a crash, and may hold readings of an earlier device with this id.
        func.coalesce(Device.reading_ms, Device.created_ms) <= bindparam("at_ms"),
        *(
            ~exists().where(Erasure.tenant == bindparam("of_tenant"), whose, Erasure.requested_ms >= bindparam("at_ms"))
            for whose in (Erasure.device == bindparam("device"), Erasure.device.is_(None))
        ),
    )
    .values(reading_ms=bindparam("at_ms"), reading_stream=bindparam("stream"), reading_payload=bindparam("payload"))
)


def save(session: Session, by_identity: Mapping[str, Presence]) -> None:
    rows = [{"identity": key, "is_online": online, "at_ms": at_ms} for key, (online, at_ms) in by_identity.items()]
    if rows:
        session.connection().execute(_SET_PRESENCE, rows)


def online(session: Session) -> list[tuple[str, str]]:
    """The tenant and id of each device that is recorded as connected."""
    return [
        (tenant, device) for tenant, device in session.execute(select(Device.tenant, Device.id).where(Device.online))
    ]


def all_offline(session: Session) -> None:
    """`presence_ms` stays, since nobody knows when they were last there."""
    session.connection().execute(update(Device).where(Device.online).values(online=False))


def save_readings(session: Session, readings: Iterable[Reading]) -> None:
    rows = [
        {
            "of_tenant": reading.tenant,
            "device": reading.device,
            "at_ms": reading.at_ms,
            "stream": reading.stream,
            "payload": reading.payload or None,
        }
        for reading in readings
    ]
    if rows:
        session.connection().execute(_SET_READING, rows)
