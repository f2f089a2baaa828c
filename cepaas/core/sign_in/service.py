import re
from typing import NamedTuple

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from cepaas.access import ID_PATTERN, USER_NAME_PATTERN, Kind, Principal, Role
from cepaas.core import limits
from cepaas.core.context import Context
from cepaas.core.errors import Forbidden, Invalid, Throttled, Unauthenticated
from cepaas.core.sign_in import guesses, passwords, rules
from cepaas.core.tenants import service as tenants
from cepaas.core.users import service as users
from cepaas.store import Database, audit, credentials, throttle
from cepaas.store.credentials import Form
from cepaas.store.models import Credential, Tenant, User, now_ms
from cepaas.store.throttle import Allowance

_WRONG = "the organisation, the user name or the password is wrong"
_WRONG_CURRENT = "the current password is wrong"
_BAD_RESET = "the reset token is unknown, used or expired; ask an admin for a new one"


class _Account(NamedTuple):
    user: User | None
    allowances: dict[str, Allowance]


async def verify(core: Context, organisation: str, user_name: str, password: str, address: str | None) -> User:
    """The user whose password this is. Raises Unauthenticated or Throttled, and audits that."""
    tenant = await run_in_threadpool(_tenant_meant, core.database, organisation.strip())
    account = await run_in_threadpool(_look_up, core.database, tenant, user_name.strip().lower(), address)
    try:
        user = await _guess(core.database, account, password)
        if user is None:
            raise Unauthenticated(_WRONG)
        if (await run_in_threadpool(tenants.get, core.database, tenant)).suspended_ms is not None:
            raise Unauthenticated("the organisation is suspended; ask the server's operator")
    except (Unauthenticated, Throttled) as refusal:
        # A name that is nobody's stays out of the log: it may be a password typed into the wrong box.
        target = f"users/{account.user.name}" if account.user else None
        reason = "too many attempts" if isinstance(refusal, Throttled) else str(refusal)
        core.refusals.note(audit.Entry(tenant, "sign_in", target, reason, address=address))
        raise
    return user


def start(database: Database, verified: User, address: str | None) -> tuple[Credential, str]:
    """A new sign-in and its token."""
    token = credentials.new_secret(Form.SIGN_IN)
    with database.write() as session:
        user = _unchanged(session, verified)
        if user is None:
            raise Unauthenticated(_WRONG)
        newest_first = select(Credential.id).where(Credential.user_id == user.id).order_by(Credential.serial.desc())
        credentials.revoke(session, Credential.id.in_(newest_first.offset(limits.SIGN_INS_PER_USER_MAX - 1)))
        user.signed_in_ms = now_ms()
        credential = credentials.new_credential(
            token,
            Form.SIGN_IN,
            Role(user.role),
            tenant=user.tenant,
            user_id=user.id,
            name=user.name,
            expires_ms=user.signed_in_ms + limits.SIGN_IN_SECONDS * 1000,
        )
        session.add(credential)
        guesses.remember(session, user, address)
        audit.record(session, _done_by(user, "sign_in", address))
    return credential, token


def end(database: Database, caller: Principal) -> None:
    _require_user(caller)
    with database.write() as session:
        credentials.revoke(session, Credential.id == caller.credential_id)


async def change_password(database: Database, caller: Principal, current: str, new: str, address: str | None) -> None:
    """It asks for the current one, and throttles, so that a screen left open does not give the account away."""
    tenant = _require_user(caller)
    rules.check(new, tenant, caller.id)
    account = await run_in_threadpool(_look_up, database, tenant, caller.id, address)
    verified = await _guess(database, account, current)
    if verified is None:
        raise Forbidden(_WRONG_CURRENT)
    await run_in_threadpool(_replace_password, database, verified, await passwords.hash_secret(new), caller)


async def redeem_reset(core: Context, token: str, password: str, address: str | None) -> None:
    """Set a password with a token from an admin. A password that breaks the rules does not use the token up."""
    holder = await run_in_threadpool(_reset_holder, core.database, token)
    if holder is not None:
        rules.check(password, holder.tenant, holder.name)
        password_hash = await passwords.hash_secret(password)
        if await run_in_threadpool(_finish_reset, core.database, holder, password_hash, address):
            return
    core.refusals.note(audit.Entry(None, "redeem_password_reset", detail=_BAD_RESET, address=address))
    raise Unauthenticated(_BAD_RESET)


def _tenant_meant(database: Database, typed: str) -> str:
    """People type an organisation in any case. Only where two ids differ in nothing else must they be exact."""
    if not re.fullmatch(ID_PATTERN, typed):
        return typed
    alike = select(Tenant.id).where(func.lower(Tenant.id) == typed.lower(), Tenant.deleted_ms.is_(None))
    with database.read() as session:
        found = session.scalars(alike.limit(2)).all()
    return found[0] if len(found) == 1 else typed


def _look_up(database: Database, tenant: str, name: str, address: str | None) -> _Account:
    with database.read() as session:
        user = None
        if re.fullmatch(ID_PATTERN, tenant) and re.fullmatch(USER_NAME_PATTERN, name):
            user = session.scalar(select(User).where(User.tenant == tenant, User.name == name))
        return _Account(user, guesses.allowances(session, tenant, name, user, address))


async def _guess(database: Database, account: _Account, password: str) -> User | None:
    def attempt() -> User | None:
        # Charged in its turn and not before, so that right passwords waiting in line use up nobody's allowance.
        _refuse_if_waiting(throttle.charge(database, account.allowances))
        user = account.user
        if not passwords.matches_now(user.password_hash if user else None, password):
            return None
        assert user and user.password_hash
        throttle.refund(database, account.allowances)
        if passwords.is_outdated(user.password_hash):
            _rehash(database, user, password)
        return user

    # Those who are throttled already take no place in the line.
    _refuse_if_waiting(await run_in_threadpool(throttle.wait_seconds, database, account.allowances))
    return await passwords.in_turn(attempt)


def _refuse_if_waiting(seconds: int) -> None:
    if seconds:
        raise Throttled(f"too many wrong passwords; try again in {seconds} s", seconds)


def _rehash(database: Database, verified: User, password: str) -> None:
    password_hash = passwords.hash_now(password)
    with database.write() as session:
        if user := _unchanged(session, verified):
            user.password_hash = verified.password_hash = password_hash


def _replace_password(database: Database, verified: User, password_hash: str, caller: Principal) -> None:
    with database.write() as session:
        user = _unchanged(session, verified)
        if user is None:
            raise Forbidden(_WRONG_CURRENT)
        user.password_hash = password_hash
        credentials.revoke(session, Credential.user_id == user.id, Credential.id != caller.credential_id)
        users.void_tickets(session, user)


def _reset_holder(database: Database, token: str) -> User | None:
    live = User.reset_digest == credentials.digest(token.strip()), User.reset_expires_ms > now_ms()
    with database.read() as session:
        return session.scalar(select(User).where(*live))


def _finish_reset(database: Database, holder: User, password_hash: str, address: str | None) -> bool:
    with database.write() as session:
        user = _unchanged(session, holder)
        if user is None:
            return False
        user.password_hash, user.reset_digest, user.reset_expires_ms = password_hash, None, None
        guesses.forgive(session, user, address)
        audit.record(session, _done_by(user, "redeem_password_reset", address))
    return True


def _unchanged(session: Session, seen: User) -> User | None:
    """The user, locked, unless they were removed or their password changed while a hash was being worked out."""
    tenants.lock(session, seen.tenant)
    user = session.get(User, seen.serial)
    same = user and (user.password_hash, user.reset_digest) == (seen.password_hash, seen.reset_digest)
    return user if same else None


def _require_user(caller: Principal) -> str:
    if caller.kind is not Kind.USER or caller.tenant is None:
        raise Invalid("this is for a user who has signed in, and the token is not a user's")
    return caller.tenant


def _done_by(user: User, action: str, address: str | None) -> audit.Entry:
    return audit.Entry(user.tenant, action, f"users/{user.name}", None, Kind.USER, user.name, address)
