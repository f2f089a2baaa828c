from typing import Annotated, get_args

from fastapi import APIRouter, Query

from cepaas.access import Right
from cepaas.alarms import limits, timeline
from cepaas.core.alarms import service
from cepaas.core.alarms import upkeep as upkeep  # its jobs run wherever these routes are served
from cepaas.core.alarms.shapes import (
    Alarm,
    Assignee,
    Assignment,
    Change,
    Comment,
    Counts,
    OpenState,
    Snooze,
    StateFilter,
)
from cepaas.core.errors import Conflict, Invalid, LimitReached
from cepaas.core.web.guard import Caller, Core, GuardedRoute, needs
from cepaas.core.web.problems import documented
from cepaas.core.web.shapes import TENANT_PATH, Id, Page, Paging, StreamName, Text, UserName
from cepaas.language.plan import Severity
from cepaas.store.models import now_ms
from cepaas.store.models.alarms import AlarmChange, StoredAlarm

router = APIRouter(prefix=TENANT_PATH, tags=["alarms"], route_class=GuardedRoute)

_READ, _HANDLE = needs(Right.READ), needs(Right.HANDLE_ALARMS)


def _show(alarm: StoredAlarm) -> Alarm:
    return Alarm(**timeline.describe(alarm))


def _show_change(change: AlarmChange) -> Change:
    return Change(id=change.id, **timeline.describe_entry(change))


@router.get("/alarms", openapi_extra=_READ)
def list_alarms(
    tenant: Id,
    window: Paging,
    core: Core,
    state: Annotated[list[StateFilter] | None, Query(description="Any of these. `open` is all but cleared.")] = None,
    severity: Annotated[list[Severity] | None, Query(description="Any of these.")] = None,
    app: Id | None = None,
    stream: StreamName | None = None,
    key: Text | None = None,
    assignee: UserName | None = None,
) -> Page[Alarm]:
    """In the order in which they were raised."""
    found = service.page(
        core.database, tenant, window, state or (), severity or (), app=app, stream=stream, key=key, assignee=assignee
    )
    return Page[Alarm].of(found, _show)


@router.get("/alarm-counts", openapi_extra=_READ)
def count_alarms(tenant: Id, core: Core) -> Counts:
    counts, states = service.counts(core.database, tenant), get_args(OpenState)
    table = {each: {state: counts.get((each, state), 0) for state in states} for each in get_args(Severity)}
    return Counts(
        open=sum(counts.values()),
        by_severity={severity: sum(row.values()) for severity, row in table.items()},
        by_state={state: sum(row[state] for row in table.values()) for state in states},
        by_severity_and_state=table,
    )


@router.get("/alarm-assignees", openapi_extra=_HANDLE)
def list_alarm_assignees(tenant: Id, window: Paging, core: Core) -> Page[Assignee]:
    """The users who may handle alarms."""
    found = service.assignees(core.database, tenant, window)
    return Page[Assignee].of(found, lambda user: Assignee(name=user.name, full_name=user.full_name))


@router.get("/alarms/{alarm}", openapi_extra=_READ)
def get_alarm(tenant: Id, alarm: Id, core: Core) -> Alarm:
    return _show(service.get(core.database, tenant, alarm))


@router.get("/alarms/{alarm}/changes", openapi_extra=_READ)
def list_alarm_changes(tenant: Id, alarm: Id, window: Paging, core: Core) -> Page[Change]:
    """Its timeline. Repeats are counted, and not listed."""
    return Page[Change].of(service.changes(core.database, tenant, alarm, window), _show_change)


@router.post("/alarms/{alarm}/acknowledge", responses=documented(Conflict), openapi_extra=_HANDLE)
def acknowledge_alarm(tenant: Id, alarm: Id, caller: Caller, core: Core) -> Alarm:
    """It stays open, and stops escalating. This also ends a snooze."""
    return _show(service.acknowledge(core, tenant, alarm, caller.id))


@router.post("/alarms/{alarm}/assign", responses=documented(Conflict, LimitReached), openapi_extra=_HANDLE)
def assign_alarm(tenant: Id, alarm: Id, body: Assignment, caller: Caller, core: Core) -> Alarm:
    """This is not an answer: it goes on escalating until somebody acknowledges it."""
    return _show(service.assign(core, tenant, alarm, caller.id, body.user))


@router.post("/alarms/{alarm}/comments", status_code=201, responses=documented(LimitReached), openapi_extra=_HANDLE)
def comment_on_alarm(tenant: Id, alarm: Id, body: Comment, caller: Caller, core: Core) -> Change:
    """Even on one that has been cleared."""
    return _show_change(service.comment(core, tenant, alarm, caller.id, body.text))


@router.post("/alarms/{alarm}/snooze", responses=documented(Conflict, LimitReached), openapi_extra=_HANDLE)
def snooze_alarm(tenant: Id, alarm: Id, body: Snooze, caller: Caller, core: Core) -> Alarm:
    """It escalates at that time, unless it has been acknowledged or cleared by then."""
    asked_ms = now_ms()
    until_ms = round(body.until.timestamp() * 1000) if body.until else asked_ms + (body.seconds or 0) * 1000
    if not asked_ms < until_ms <= asked_ms + limits.SNOOZE_SECONDS_MAX * 1000:
        raise Invalid(f'"until": it should lie in the next {limits.SNOOZE_SECONDS_MAX // 86_400} days')
    return _show(service.snooze(core, tenant, alarm, caller.id, until_ms))


@router.post("/alarms/{alarm}/clear", openapi_extra=_HANDLE)
def clear_alarm(tenant: Id, alarm: Id, caller: Caller, core: Core) -> Alarm:
    """The next event with its key raises a new one. To silence an alarm that still repeats, acknowledge it."""
    return _show(service.clear(core, tenant, alarm, caller.id))
