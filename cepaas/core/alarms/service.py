"""Finding alarms, and what people do about them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import get_args

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from cepaas.access import RIGHTS, Right, Role
from cepaas.alarms import limits
from cepaas.alarms.timeline import Timeline, changing
from cepaas.core.alarms.shapes import OpenState
from cepaas.core.context import Context
from cepaas.core.errors import Conflict, Invalid, LimitReached, NotFound
from cepaas.core.paging import Rows, Window, last_of_first, read_page
from cepaas.core.users import service as users
from cepaas.doorbell import Doorbell
from cepaas.store import Database
from cepaas.store.models import User
from cepaas.store.models.alarms import IS_OPEN, AlarmChange, StoredAlarm

MAY_HANDLE = User.role.in_([role.value for role, rights in RIGHTS.items() if Right.HANDLE_ALARMS in rights])


def page(
    database: Database,
    tenant: str,
    window: Window,
    states: Sequence[str],
    severities: Sequence[str],
    **equal: str | None,
) -> Rows[StoredAlarm]:
    """A page may be short, or empty, and still not be the last."""
    own = StoredAlarm.tenant == tenant
    conditions: list[ColumnElement[bool]] = []
    if states and "open" not in states:
        conditions.append(StoredAlarm.state.in_(states))
    if severities:
        conditions.append(StoredAlarm.severity.in_(severities))
    conditions += [getattr(StoredAlarm, name) == value for name, value in equal.items() if value is not None]
    if states and "cleared" not in states:
        return read_page(database, StoredAlarm, window, own, IS_OPEN, *conditions)  # by an index
    along = window.narrow(select(StoredAlarm.serial).where(own), StoredAlarm.serial)
    is_searched = conditions and equal.get("key") is None  # an index finds a key
    if not is_searched or (edge := last_of_first(database, along, limits.SEARCHED_MAX)) is None:
        return read_page(database, StoredAlarm, window, own, *conditions)
    found = read_page(database, StoredAlarm, window, own, ~window.beyond(StoredAlarm.serial, edge), *conditions)
    return Rows(found.rows, found.cursor or window.cursor_after(edge))


def get(database: Database, tenant: str, alarm: str) -> StoredAlarm:
    with database.read() as session:
        return _one(session, tenant, alarm)


def changes(database: Database, tenant: str, alarm: str, window: Window) -> Rows[AlarmChange]:
    return read_page(database, AlarmChange, window, AlarmChange.alarm == get(database, tenant, alarm).id)


def counts(database: Database, tenant: str) -> dict[tuple[str, str], int]:
    """Of the open ones, by severity and state."""
    group = StoredAlarm.severity, StoredAlarm.state
    is_open = StoredAlarm.state.in_(get_args(OpenState))  # unlike `IS_OPEN`, this needs nothing but an index
    query = select(*group, func.count()).where(StoredAlarm.tenant == tenant, is_open).group_by(*group)
    with database.read() as session:
        return {(severity, state): count for severity, state, count in session.execute(query)}


def assignees(database: Database, tenant: str, window: Window) -> Rows[User]:
    return read_page(database, User, window, User.tenant == tenant, MAY_HANDLE)


def acknowledge(core: Context, tenant: str, name: str, actor: str) -> StoredAlarm:
    """Of two people who answer at once, the first is named."""
    with _handling(core, tenant, name) as (timeline, alarm):
        _require_open(alarm)
        if alarm.state != "acknowledged":
            timeline.acknowledge(alarm, actor)
    return alarm


def assign(core: Context, tenant: str, name: str, actor: str, user_name: str | None) -> StoredAlarm:
    with _handling(core, tenant, name) as (timeline, alarm):
        _require_open(alarm)
        user = None if user_name is None else _handler(timeline.session, tenant, user_name)
        if alarm.assignee_id != (user and user.id):
            _require_room(alarm)
            timeline.assign(alarm, user, actor)
    return alarm


def comment(core: Context, tenant: str, name: str, actor: str, text: str) -> AlarmChange:
    with _handling(core, tenant, name) as (timeline, alarm):
        _require_room(alarm)
        timeline.comment(alarm, actor, text)
        timeline.save()
        newest_first = select(AlarmChange).where(AlarmChange.alarm == alarm.id).order_by(AlarmChange.serial.desc())
        return timeline.session.scalars(newest_first.limit(1)).one()


def snooze(core: Context, tenant: str, name: str, actor: str, until_ms: int) -> StoredAlarm:
    with _handling(core, tenant, name) as (timeline, alarm):
        _require_open(alarm)
        _require_room(alarm)
        timeline.snooze(alarm, actor, until_ms)
    return alarm


def clear(core: Context, tenant: str, name: str, actor: str) -> StoredAlarm:
    with _handling(core, tenant, name) as (timeline, alarm):
        if alarm.state != "cleared":
            timeline.clear(alarm, "person", timeline.now_ms, actor=actor)
    return alarm


def wake_broker(core: Context) -> None:
    with Doorbell(core.settings, "events") as bell:
        bell.ring()


@contextmanager
def _handling(core: Context, tenant: str, name: str) -> Iterator[tuple[Timeline, StoredAlarm]]:
    with changing(core.database) as timeline:
        yield timeline, _one(timeline.session, tenant, name, for_update=True)
    wake_broker(core)


def _one(session: Session, tenant: str, name: str, *, for_update: bool = False) -> StoredAlarm:
    query = select(StoredAlarm).where(StoredAlarm.tenant == tenant, StoredAlarm.id == name)
    if (alarm := session.scalar(query.with_for_update() if for_update else query)) is None:
        raise NotFound(f'there is no alarm "{name}"')
    return alarm


def _handler(session: Session, tenant: str, name: str) -> User:
    if (user := users.find(session, tenant, name)) is None:
        raise Invalid(f'there is no user "{name}"')
    if Right.HANDLE_ALARMS not in RIGHTS[Role(user.role)]:
        raise Invalid(f'"{name}" is a {user.role}, and may not handle alarms')
    return user


def _require_open(alarm: StoredAlarm) -> None:
    if alarm.state == "cleared":
        raise Conflict("this alarm has been cleared; it can still be commented on")


def _require_room(alarm: StoredAlarm) -> None:
    if alarm.changes >= limits.CHANGES_PER_ALARM_MAX:
        raise LimitReached(f"an alarm may have {limits.CHANGES_PER_ALARM_MAX} changes; acknowledge or clear this one")
