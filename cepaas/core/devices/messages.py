"""What became of a device's recent messages, pieced together when somebody asks.

The raw history has what was stored, the dead letters what could not be used, and `cepaas.store.losses` the rest. All
three give a message the time that the apps saw, so those of one millisecond and stream are judged together.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import LargeBinary, case, func, select
from sqlalchemy.orm import Session, load_only

from cepaas.core.devices import limits, service
from cepaas.formats import payloads
from cepaas.store import Database, losses, readings
from cepaas.store.models import DeployedApp, Device, StoredDeadLetter, now_ms
from cepaas.store.models.fleet import DeviceLoss
from cepaas.store.models.history import ReadingBatch

_LAST_READING_LAG_MS = 60_000
_APPS_NAMED_MAX = 3


class Outcome(StrEnum):
    REFUSED = "refused"
    UNREADABLE = "unreadable"
    LATE = "late"
    DUPLICATE = "duplicate"
    UNREAD = "unread"
    USED = "used"


# By how a dead letter's reason begins. Any other is unreadable.
_OUTCOME_OF_LETTER = {
    "the reading is late": Outcome.LATE,
    "the reading is too late": Outcome.LATE,
    "no app reads": Outcome.UNREAD,
}


class Fate(BaseModel):
    ts: int = Field(description="When it arrived, in Unix milliseconds. Of a repeated refusal, the latest.")
    stream: str | None
    outcome: Outcome
    reason: str
    app: str | None = Field(default=None, description="Set if the outcome is this app's alone.")
    count: int = Field(default=1, description="Repeats of a refusal, readings that were resends, or else messages.")
    payload: str | None = Field(default=None, description="Its beginning. What was refused is not kept.")


class RecentMessages(BaseModel):
    messages: list[Fate] = Field(description=f"Up to {losses.KEPT_MAX}, newest first.")


class _Letter(NamedTuple):
    ts_ms: int
    stream: str | None
    app: str | None
    reason: str
    payload: bytes


_Moment = tuple[int, str | None]  # a time and a stream


def recent(database: Database, tenant: str, device_id: str, *, problems_only: bool) -> list[Fate]:
    """Newest first. No more are listed than losses are kept, so a forgotten resend cannot pass for used."""
    with database.read() as session:
        device = service.one(session, tenant, device_id)
        lost = session.scalars(select(DeviceLoss).where(DeviceLoss.device == device.serial)).all()
        stored = _stored(session, device)
        letters = _letters(session, device, min((ts_ms for ts_ms, _ in stored), default=now_ms()))
        apps = _apps(session, tenant)

    faults: dict[_Moment, list[_Letter | DeviceLoss]] = defaultdict(list)
    for letter in letters:
        faults[letter.ts_ms, letter.stream].append(letter)
    for loss in lost:
        if loss.kind == losses.Kind.DUPLICATE:
            faults[loss.ts_ms, loss.stream].append(loss)
    fates = [_of_letter(letter) for letter in letters]
    fates += [_of_loss(loss, stored.get((loss.ts_ms, loss.stream), ())) for loss in lost]
    for moment, sent in stored.items():
        fates += _of_the_rest(moment, sent, faults.get(moment, ()), apps)
    fates.sort(key=lambda fate: -fate.ts)
    return [fate for fate in fates if not (problems_only and fate.outcome is Outcome.USED)][: losses.KEPT_MAX]


def _letters(session: Session, device: Device, whole_since_ms: int) -> list[_Letter]:
    """Of the older ones, which are not set against a stored message, only the beginning is read."""
    model = StoredDeadLetter
    size_bytes = limits.RECENT_PAYLOAD_BYTES_MAX + 1
    is_cut = (model.ts_ms < whole_since_ms) & (func.length(model.payload) > size_bytes)
    payload = case((is_cut, func.substr(model.payload, 1, size_bytes, type_=LargeBinary)), else_=model.payload)
    own = select(model.ts_ms, model.stream, model.app, model.reason, payload)
    own = own.where(model.tenant == device.tenant, model.device == device.id)
    newest = session.execute(own.order_by(model.serial.desc()).limit(losses.KEPT_MAX))
    return [_Letter(*row) for row in newest if row.ts_ms >= device.created_ms]


def _stored(session: Session, device: Device) -> dict[_Moment, list[bytes]]:
    found: dict[_Moment, list[bytes]] = {}
    size_bytes = 0
    for message in _newest_messages(session, device):
        moment = message.ts_ms, message.stream
        is_full = len(found) == losses.KEPT_MAX or size_bytes >= limits.RECENT_BYTES_MAX
        if message.ts_ms < device.created_ms or (is_full and moment not in found):
            break
        found.setdefault(moment, []).append(message.payload)
        size_bytes += len(message.payload)
    return found


def _newest_messages(session: Session, device: Device) -> Iterator[readings.Sent]:
    """The search starts at its last reading, so a device that fell silent long ago costs no more than a live one."""
    if device.reading_ms is None:
        return
    serial = ReadingBatch.serial
    near = select(serial).where(ReadingBatch.tenant == device.tenant)
    if last := readings.first_serial_since(session, device.tenant, device.reading_ms + _LAST_READING_LAG_MS):
        near = near.where(serial <= last)
    near = near.order_by(serial.desc()).limit(limits.RECENT_BATCHES_MAX)
    naming = select(ReadingBatch).where(serial.in_(near), *readings.naming([device.id])).order_by(serial.desc())
    with session.scalars(naming, execution_options={"yield_per": 4}) as batches:
        for batch in batches:
            yield from (message for message in reversed(readings.unpack(batch)) if message.device == device.id)


def _apps(session: Session, tenant: str) -> Sequence[DeployedApp]:
    app = DeployedApp
    light = load_only(app.name, app.inputs, app.state, app.expires_ms, app.created_ms, app.updated_ms)
    return session.scalars(select(app).where(app.tenant == tenant).options(light).order_by(app.name)).all()


def _of_letter(letter: _Letter) -> Fate:
    known = (outcome for start, outcome in _OUTCOME_OF_LETTER.items() if letter.reason.startswith(start))
    return Fate(
        ts=letter.ts_ms,
        stream=letter.stream,
        outcome=next(known, Outcome.UNREADABLE),
        reason=letter.reason,
        app=letter.app,
        payload=_beginning(letter.payload),
    )


def _of_loss(loss: DeviceLoss, sent: Sequence[bytes]) -> Fate:
    return Fate(
        ts=loss.ts_ms,
        stream=loss.stream,
        outcome=Outcome(loss.kind),
        reason=loss.reason,
        app=loss.app,
        count=loss.count,
        payload=_beginning(sent[0]) if loss.kind == losses.Kind.DUPLICATE and len(set(sent)) == 1 else None,
    )


def _of_the_rest(
    moment: _Moment, sent: list[bytes], faults: Sequence[_Letter | DeviceLoss], apps: Sequence[DeployedApp]
) -> Iterator[Fate]:
    """What became of the readings that the faults do not account for, if there are any."""
    ts_ms, stream = moment
    spoiled: Counter[str | None] = Counter()  # readings, by the app that went without them; None is all
    for fault in faults:
        spoiled[fault.app] += fault.count if isinstance(fault, DeviceLoss) else _readings_in(fault.payload)
    left = sum(map(_readings_in, sent)) - spoiled[None] if faults else 1
    readers = [app for app in apps if stream in app.inputs]
    running = [app for app in readers if _may_have_run(app, ts_ms)]
    if users := [app for app in running if spoiled[app.name] < left]:
        outcome, reason = (
            Outcome.USED,
            _used_by(users, ts_ms, partly=any(spoiled[None] + spoiled[app.name] for app in users)),
        )
    elif left > max((count for app, count in spoiled.items() if app), default=0) and not running:
        outcome, reason = Outcome.UNREAD, _why_unread(stream, readers, ts_ms)
    else:
        return
    unreadable = {fault.payload for fault in faults if isinstance(fault, _Letter) and not fault.app}
    sound = [payload for payload in sent if payload not in unreadable] or sent
    yield Fate(ts=ts_ms, stream=stream, outcome=outcome, reason=reason, count=len(sound), payload=_beginning(sound[0]))


def _readings_in(payload: bytes) -> int:
    return max(1, sum(1 for _ in payloads.objects(payload)) + len(payloads.check(payload)))


def _may_have_run(app: DeployedApp, ts_ms: int) -> bool:
    """Only an app's latest change is on record, so one that has changed since is taken to have run until then."""
    if app.state == "running" or app.state_now == "expired":
        return app.created_ms <= ts_ms and (app.expires_ms is None or ts_ms < app.expires_ms)
    return app.created_ms <= ts_ms < app.updated_ms


def _used_by(apps: Sequence[DeployedApp], ts_ms: int, *, partly: bool) -> str:
    names = ", ".join(f'"{app.name}"' for app in apps[:_APPS_NAMED_MAX])
    more = f" and {len(apps) - _APPS_NAMED_MAX} more" if len(apps) > _APPS_NAMED_MAX else ""
    read = f"{'the rest was ' * partly}read by {'app' if len(apps) == 1 else 'apps'} {names}{more}"
    is_certain = any(app.updated_ms <= ts_ms for app in apps)
    return read if is_certain else f"{read}, probably: {'it has' if len(apps) == 1 else 'they have'} been changed since"


def _why_unread(stream: str | None, readers: Sequence[DeployedApp], ts_ms: int) -> str:
    if not readers:
        return f'it is stored, but no app reads stream "{stream}"'
    app = readers[0]
    why = "was deployed later" if ts_ms < app.created_ms else f"is {app.state_now}"
    return f'it is stored, but app "{app.name}", which reads stream "{stream}", {why}'


def _beginning(payload: bytes) -> str:
    cut = len(payload) > limits.RECENT_PAYLOAD_BYTES_MAX
    return payload[: limits.RECENT_PAYLOAD_BYTES_MAX].decode(errors="replace") + "…" * cut
