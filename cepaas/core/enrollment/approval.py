"""The owner's side of the device grant, for the page and the API alike: sign in, see who asks, and decide.

Signing in gives a ticket that can decide this one request and do nothing else, so a phone that was lent for an
enrollment is left with no session.
"""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from cepaas.access import RIGHTS, Kind, Principal, Right, Role
from cepaas.core.agreements import service as agreements
from cepaas.core.context import Context
from cepaas.core.devices import pins
from cepaas.core.devices import service as devices
from cepaas.core.enrollment import limits
from cepaas.core.errors import Conflict, Forbidden, Invalid, NotFound, Refusal, Throttled
from cepaas.core.sign_in import passwords
from cepaas.core.sign_in.service import verify
from cepaas.core.tenants import service as tenants
from cepaas.store import Database, audit, credentials, throttle
from cepaas.store.devices import describe
from cepaas.store.models import Credential, Device, User, now_ms
from cepaas.store.models.credentials import Acceptance, Agreement, DeviceRequest

_GUESSES = throttle.Allowance(limits.WRONG_CODES_MAX, limits.WRONG_CODE_SECONDS)


class Review(NamedTuple):
    ticket: str
    user: User
    request: DeviceRequest
    registered: Device | None  # if so, its ownership and any PIN stay as they are
    agreement: Agreement | None

    @property
    def needs_pin(self) -> bool:
        return self.registered is None or self.registered.pin_hash is None


class Choices(NamedTuple):
    agreement_version: int | None
    ownership: str | None
    pin: str | None


def tidy_code(typed: str) -> str:
    """People type a code in any case, with or without its dash (RFC 8628, 6.1)."""
    letters = re.sub(r"[^A-Z0-9]", "", typed.upper())
    return f"{letters[:4]}-{letters[4:]}" if letters else ""


async def begin(core: Context, code: str, organisation: str, name: str, password: str, address: str | None) -> Review:
    """The password comes first, so that only a tenant's own people can guess at codes, and each of them slowly."""
    return await _begin_as(core, await verify(core, organisation, name, password, address), code, address)


async def begin_signed_in(core: Context, code: str, caller: Principal, address: str | None) -> Review:
    """For a user whose token stands in for their password. Wrong codes count against the same allowance."""
    return await _begin_as(core, await run_in_threadpool(_user_of, core.database, caller), code, address)


def _user_of(database: Database, caller: Principal) -> User:
    with database.read() as session:
        user = session.scalar(select(User).where(User.id == caller.identity)) if caller.kind is Kind.USER else None
    if user is None:
        raise Forbidden("an API key cannot own a device or accept an agreement; sign in as a user")
    return user


async def _begin_as(core: Context, user: User, code: str, address: str | None) -> Review:
    with _refusals_audited(core, user, address):
        return await run_in_threadpool(_claim, core.database, user, tidy_code(code))


def _claim(database: Database, user: User, code: str) -> Review:
    guesses = {f"device codes/{user.id}": _GUESSES}
    if seconds := throttle.charge(database, guesses):
        raise Throttled(f"too many wrong codes; try again in {seconds} s", seconds)
    ticket = secrets.token_hex(32)
    with database.write() as session:
        request = _waiting(session, DeviceRequest.user_code == code)
        if request is None:
            raise NotFound("the code is wrong, used or expired; check it, or get a new one from the device")
        review = _review(session, ticket, user, request)
        request.user_id, request.ticket_digest = user.id, credentials.digest(ticket)
    throttle.refund(database, guesses)
    return review


def resume(database: Database, ticket: str) -> Review:
    with database.read() as session:
        return _by_ticket(session, ticket)


async def approve(core: Context, ticket: str, choices: Choices, address: str | None) -> Device:
    review = await run_in_threadpool(resume, core.database, ticket)
    _check(review, choices)
    pin_hash = await passwords.hash_secret(choices.pin) if choices.pin else None
    with _refusals_audited(core, review.user, address):
        device = await run_in_threadpool(_approve, core.database, review, choices, pin_hash, address)
    core.access_bell.ring()
    return device


def _approve(database: Database, seen: Review, choices: Choices, pin_hash: str | None, address: str | None) -> Device:
    with database.write() as session:
        if tenants.lock(session, seen.user.tenant).suspended_ms is not None:
            raise Forbidden("the organisation is suspended")
        review = _by_ticket(session, seen.ticket)  # again, since anything may have changed while the PIN was hashed
        _check(review, choices)
        _, user, request, device, agreement = review
        if device is None:
            fields = {"hardware_id": request.hardware_id, "owner": user.name, "ownership": choices.ownership}
            device = devices.create(session, user.tenant, request.device_id, **fields)
        else:
            describe(session, device, {"owner": user.name})
            if device.ownership == "byod" and review.needs_pin:
                # An admin can make a secret for any device, so this PIN must reach only the holder of what was shown.
                others = Credential.id.is_distinct_from(request.secret_id)
                credentials.revoke(session, Credential.client_id == device.client_id, others)
        device.pin_hash = device.pin_hash or pin_hash
        request.approved, request.client_id, request.ticket_digest = True, device.client_id, None
        if agreement:
            who = {"tenant": user.tenant, "user": user.name, "user_id": user.id}
            what = {"device": device.id, "client_id": device.client_id, "ownership": device.ownership}
            session.connection().execute(
                database.insert_new(Acceptance).values(version=agreement.version, **who, **what)
            )
        detail = f"ownership={device.ownership}" + (f", agreement={agreement.version}" if agreement else "")
        audit.record(session, _entry(user, "approve_device", address, f"devices/{device.id}", detail))
    return device


def deny(database: Database, ticket: str, address: str | None) -> None:
    with database.write() as session:
        _, user, request, _, _ = _by_ticket(session, ticket)
        request.approved, request.ticket_digest = False, None
        audit.record(session, _entry(user, "deny_device", address, f"devices/{request.device_id}"))


def _check(review: Review, choices: Choices) -> None:
    if review.agreement and choices.agreement_version is None:
        raise Invalid("the agreement must be accepted before the device can be enrolled")
    if choices.agreement_version != (review.agreement.version if review.agreement else None):
        raise Conflict("the agreement has changed; read the current version and accept that")
    if review.registered is None and choices.ownership not in ("byod", "cope"):
        raise Invalid("choose whether the device is personal (byod) or company-owned (cope)")
    if review.registered and choices.ownership not in (None, review.registered.ownership):
        raise Conflict(f"the device is registered as {review.registered.ownership}, and enrolling cannot change that")
    if review.needs_pin and not re.fullmatch(pins.PATTERN, choices.pin or ""):
        raise Invalid(f"the PIN should be {pins.RULE}")
    if not review.needs_pin and choices.pin:
        # Or an admin could make themselves its owner, enroll it again with a PIN of their own, and wipe it.
        raise Conflict("the device has a PIN already, and enrolling cannot change it")


def _waiting(session: Session, which: ColumnElement[bool]) -> DeviceRequest | None:
    undecided = DeviceRequest.approved.is_(None), DeviceRequest.expires_ms > now_ms()
    return session.scalar(select(DeviceRequest).where(which, *undecided).with_for_update())


def _by_ticket(session: Session, ticket: str) -> Review:
    request = _waiting(session, DeviceRequest.ticket_digest == credentials.digest(ticket))
    user = session.scalar(select(User).where(User.id == request.user_id)) if request else None
    if request is None or user is None:
        raise NotFound("this request has expired or has been decided; get a new code from the device")
    return _review(session, ticket, user, request)


def _review(session: Session, ticket: str, user: User, request: DeviceRequest) -> Review:
    if Right.ENROLL not in RIGHTS[Role(user.role)]:
        raise Forbidden(f'the role "{user.role}" may not {Right.ENROLL}')
    device = devices.find(session, user.tenant, request.device_id)
    if request.client_id is not None and (device is None or device.client_id != request.client_id):
        raise Conflict("the device is registered with another organisation")
    # An id proves nothing. A registered device goes to its owner or, if it has none, to whoever holds its secret.
    if device and device.owner != user.name and (device.owner is not None or request.client_id is None):
        raise Conflict(f'there is already a device "{device.id}" and it is not yours; give this one another id')
    return Review(ticket, user, request, device, agreements.current(session, user.tenant))


@contextmanager
def _refusals_audited(core: Context, user: User, address: str | None) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        core.refusals.note(_entry(user, "approve_device", address, detail=str(refusal)))
        raise


def _entry(
    user: User, action: str, address: str | None, target: str | None = None, detail: str | None = None
) -> audit.Entry:
    return audit.Entry(user.tenant, action, target, detail, Kind.USER, user.name, address)
