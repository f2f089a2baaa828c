"""The changes that an alarm goes through. Each is kept in its timeline, and published as a complex event."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import insert
from sqlalchemy.event import listen
from sqlalchemy.orm import Session

from cepaas import metrics
from cepaas.alarms import limits
from cepaas.metrics.instruments import Counter
from cepaas.pipeline.outputs import server_event
from cepaas.store import Database, history
from cepaas.store.models import User, now_ms
from cepaas.store.models.alarms import AlarmChange, ChangeKind, Reason, StoredAlarm

CHANGES_STREAM = "AlarmChanges"


class Entry(NamedTuple):
    kind: ChangeKind
    at_ms: int
    actor: str | None = None
    reason: Reason | None = None
    event: str | None = None
    assignee: str | None = None
    text: str | None = None
    until_ms: int | None = None


class Timeline:
    """Changes alarms within a transaction that writes to the history. `save` before it commits."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.now_ms = now_ms()
        self._rows: list[dict[str, Any]] = []
        self._events: list[history.ComplexEvent] = []
        self._counters: list[Counter] = []  # to add one to each, once it has all committed
        listen(session, "after_commit", self._count)

    def open(self, alarm: StoredAlarm) -> None:
        alarm.state, alarm.changes, alarm.escalations, alarm.escalations_in_a_row = "active", 0, 0, 0
        self._await_answer(alarm)
        self.session.add(alarm)
        self._counters.append(metrics.alarms_raised[alarm.severity])
        self._record(alarm, Entry("raised", alarm.raised_ms, event=alarm.first_event))

    def acknowledge(self, alarm: StoredAlarm, actor: str) -> None:
        alarm.state, alarm.due_ms = "acknowledged", None
        alarm.acknowledged_ms, alarm.acknowledged_by = self.now_ms, actor
        self._record(alarm, Entry("acknowledged", self.now_ms, actor))

    def assign(self, alarm: StoredAlarm, user: User | None, actor: str | None) -> None:
        """Without an actor, it is because the assignee can no longer handle alarms."""
        alarm.assignee, alarm.assignee_id = (user.name, user.id) if user else (None, None)
        reason: Reason | None = None if actor else "user_left"
        self._record(alarm, Entry("assigned", self.now_ms, actor, reason, assignee=alarm.assignee))

    def comment(self, alarm: StoredAlarm, actor: str, text: str) -> None:
        self._record(alarm, Entry("commented", self.now_ms, actor, text=text))

    def snooze(self, alarm: StoredAlarm, actor: str, until_ms: int) -> None:
        alarm.state, alarm.due_ms, alarm.escalations_in_a_row = "snoozed", until_ms, 0
        self._record(alarm, Entry("snoozed", self.now_ms, actor, until_ms=until_ms))

    def escalate(self, alarm: StoredAlarm) -> None:
        reason: Reason = "snooze_ended" if alarm.state == "snoozed" else "unanswered"
        alarm.state, alarm.acknowledged_ms, alarm.acknowledged_by = "active", None, None
        alarm.escalations += 1
        alarm.escalations_in_a_row += 1
        self._await_answer(alarm)
        self._counters.append(metrics.alarms_escalated)
        self._record(alarm, Entry("escalated", self.now_ms, reason=reason))

    def clear(
        self, alarm: StoredAlarm, reason: Reason, at_ms: int, *, actor: str | None = None, event: str | None = None
    ) -> None:
        alarm.state, alarm.cleared_ms, alarm.cleared_by, alarm.cleared_reason = "cleared", at_ms, actor, reason
        alarm.slot = alarm.quiet_ms = alarm.due_ms = alarm.assignee_id = None
        entry = Entry("cleared", at_ms, actor, reason, event)
        if reason == "erased":  # its timeline is about to go with all that was published of it, but this must be heard
            alarm.key = None
            self._publish(alarm, entry)
        else:
            self._record(alarm, entry)

    def save(self) -> None:
        self.session.flush()
        if self._rows:
            self.session.connection().execute(insert(AlarmChange), self._rows)
        history.add(self.session, self._events)
        self._rows, self._events = [], []

    def _count(self, _: Session) -> None:
        for counter in self._counters:
            counter.inc()

    def _await_answer(self, alarm: StoredAlarm) -> None:
        """It counts from now, whenever the event was: nobody could have answered sooner."""
        may_escalate = alarm.escalations_in_a_row < limits.ESCALATIONS_IN_A_ROW_MAX
        alarm.due_ms = self.now_ms + alarm.escalate_after_ms if alarm.escalate_after_ms and may_escalate else None

    def _record(self, alarm: StoredAlarm, entry: Entry) -> None:
        self._rows.append({"alarm": alarm.id, "id": self._publish(alarm, entry), **entry._asdict()})

    def _publish(self, alarm: StoredAlarm, entry: Entry) -> str:
        alarm.changes += 1
        alarm.changed_ms = self.now_ms
        # With the time, since after a restore from a backup the same number may go to another change.
        name = f"{alarm.id}-{alarm.changes}-{entry.at_ms}"
        data = {**describe_entry(entry), "alarm": describe(alarm)}
        event = server_event(alarm.tenant, CHANGES_STREAM, name, entry.at_ms, data, self.now_ms * 1000)
        document = event.json(event.timing.detected)
        self._events.append(history.ComplexEvent(name, alarm.tenant, event.app, event.stream, event.ts_ms, document))
        return name


@contextmanager
def changing(database: Database) -> Iterator[Timeline]:
    with database.write(history=True) as session:
        timeline = Timeline(session)
        yield timeline
        timeline.save()


def describe(alarm: StoredAlarm) -> dict[str, Any]:
    """As the API and subscribers see it."""
    return {
        "id": alarm.id,
        "app": alarm.app,
        "version": alarm.version,
        "stream": alarm.stream,
        "key": alarm.key,
        "title": alarm.title,
        "severity": alarm.severity,
        "state": alarm.state,
        "count": alarm.count,
        "first_event": alarm.first_event,
        "latest_event": alarm.latest_event,
        "raised": _instant(alarm.raised_ms),
        "latest": _instant(alarm.latest_ms),
        "backfill": alarm.backfill,
        "overflow": alarm.overflow,
        "assignee": alarm.assignee,
        "escalations": alarm.escalations,
        "acknowledged": _instant(alarm.acknowledged_ms),
        "acknowledged_by": alarm.acknowledged_by,
        "snoozed_until": _instant(alarm.due_ms if alarm.state == "snoozed" else None),
        "cleared": _instant(alarm.cleared_ms),
        "cleared_by": alarm.cleared_by,
        "cleared_reason": alarm.cleared_reason,
    }


def describe_entry(entry: Entry | AlarmChange) -> dict[str, Any]:
    return {
        "kind": entry.kind,
        "at": _instant(entry.at_ms),
        "by": entry.actor,
        "reason": entry.reason,
        "event": entry.event,
        "assignee": entry.assignee,
        "text": entry.text,
        "until": _instant(entry.until_ms),
    }


def _instant(unix_ms: int | None) -> datetime | None:
    return None if unix_ms is None else datetime.fromtimestamp(unix_ms / 1000, UTC)
