"""The device's side of the device grant: it gets a code, polls, and trades the code for tokens once."""

from typing import Any

from sqlalchemy import delete, func, select, update

from cepaas.core.enrollment import limits
from cepaas.core.errors import Throttled, Unavailable
from cepaas.core.oauth import tokens
from cepaas.core.sign_in.guesses import network_of
from cepaas.store import Database, credentials
from cepaas.store.models import Device, now_ms
from cepaas.store.models.credentials import DeviceRequest

_SLOW_DOWN_SECONDS = 5  # RFC 8628, 3.5
_JITTER_MS = 1000  # by which the network may bring two punctual polls together
_REMEMBER_EXPIRED_MS = 600_000  # so that a device hears "expired_token" and not "invalid_grant"


def start(database: Database, device_code: str, address: str, **columns: str | None) -> None:
    """Strangers can ask, so each request first clears away the old ones and the table cannot outgrow its limits."""
    now, network = now_ms(), network_of(address)
    waiting = select(func.count()).where(DeviceRequest.expires_ms > now)
    with database.write() as session:
        session.execute(delete(DeviceRequest).where(DeviceRequest.expires_ms < now - _REMEMBER_EXPIRED_MS))
        if session.scalars(waiting.where(DeviceRequest.address == network)).one() >= limits.REQUESTS_PER_ADDRESS_MAX:
            raise Throttled(f"{limits.REQUESTS_PER_ADDRESS_MAX} devices at this address are waiting already", 60)
        if session.scalars(waiting).one() >= limits.REQUESTS_MAX:
            raise Throttled("too many devices are waiting for their owners", 60)
        row = database.insert_new(DeviceRequest).values(
            digest=credentials.digest(device_code),
            address=network,
            interval_seconds=limits.POLL_SECONDS,
            expires_ms=now + limits.CODE_SECONDS * 1000,
            **columns,
        )
        if not session.connection().execute(row).rowcount:
            raise Unavailable("by rare chance, the code that was drawn is in use; ask again")


def find(database: Database, device_code: str) -> DeviceRequest | None:
    with database.read() as session:
        return session.scalar(select(DeviceRequest).where(DeviceRequest.digest == credentials.digest(device_code)))


def note_poll(database: Database, row: DeviceRequest) -> bool:
    """Says whether it came too soon. If so the interval grows, as the device's own must."""
    now = now_ms()
    early = row.polled_ms is not None and now - row.polled_ms < row.interval_seconds * 1000 - _JITTER_MS
    interval_seconds = row.interval_seconds + (_SLOW_DOWN_SECONDS if early else 0)
    # Once the interval is longer than the code's life, no poll can be on time, and a flood of them writes nothing.
    if row.interval_seconds <= limits.CODE_SECONDS or not early:
        with database.write() as session:
            this = update(DeviceRequest).where(DeviceRequest.serial == row.serial)
            session.execute(this.values(polled_ms=now, interval_seconds=interval_seconds))
    return early


def redeem(database: Database, row: DeviceRequest) -> dict[str, Any] | None:
    """The token answer, for the one caller whose DELETE finds the approved request still there."""
    with database.write() as session:
        device = session.scalar(select(Device).where(Device.client_id == row.client_id).with_for_update())
        spent = delete(DeviceRequest).where(DeviceRequest.serial == row.serial, DeviceRequest.approved.is_(True))
        if device is None or not session.connection().execute(spent).rowcount:
            return None
        return tokens.start_chain(session, device, row.public_client)
