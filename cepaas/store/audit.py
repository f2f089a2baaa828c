"""The audit log: who changed what, and who was refused. Callers never put a secret or a reading into it."""

import logging
import threading
from collections import Counter
from typing import NamedTuple, Self

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from cepaas.access import Principal
from cepaas.store.database import Database
from cepaas.store.losses import Losses
from cepaas.store.models import Tenant, now_ms
from cepaas.store.models.people import AuditEntry
from cepaas.store.quoting import printable

TEXT_CHARACTERS_MAX = 300
FLUSH_SECONDS = 1.0
# Different refusals that one flush writes. Any more are only counted.
REFUSALS_PER_TENANT_MAX = 20
REFUSALS_MAX = 500

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    tenant: str | None  # whose log it goes into; None is the operator's
    action: str  # a verb and a noun, such as "delete_device"
    target: str | None = None
    detail: str | None = None  # what was set, or why it was refused
    actor_kind: str | None = None
    actor: str | None = None
    address: str | None = None

    def by(self, actor: Principal | None) -> Self:
        return self._replace(actor_kind=actor.kind, actor=actor.id) if actor else self


def record(session: Session, change: Entry) -> None:
    """Add a change to the log, in the transaction that makes it."""
    session.add(_row(change, refused=False, count=1))


class Refusals:
    """Gathers refusals and writes them once a second, so that a flood costs one small commit a second.

    Use it as a context manager. `note` never waits for the database, so an event loop may call it.
    """

    def __init__(self, database: Database) -> None:
        self.losses = Losses(database)  # what each device was refused, for its own record; written with the rest
        self._database = database
        self._pending: dict[str | None, Counter[Entry]] = {}
        self._distinct = 0
        self._lock = threading.Lock()
        self._flushing = threading.Lock()
        self._stopping = threading.Event()
        self._writer = threading.Thread(target=self._write_until_stopped, name="audit", daemon=True)

    def __enter__(self) -> Self:
        self._writer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._writer.join()

    def note(self, refusal: Entry) -> None:
        with self._lock:
            # Strangers can make up tenants without end.
            tenant = refusal.tenant if refusal.tenant in self._pending or self._distinct < REFUSALS_MAX else None
            counts = self._pending.setdefault(tenant, Counter())
            if refusal not in counts and (len(counts) >= REFUSALS_PER_TENANT_MAX or self._distinct >= REFUSALS_MAX):
                refusal = Entry(tenant, "various", detail="too many different refusals to list")
            self._distinct += refusal not in counts
            counts[refusal] += 1

    def flush(self) -> None:
        """Return once everything noted so far is in the log."""
        with self._flushing:
            with self._lock:
                pending, self._pending, self._distinct = self._pending, {}, 0
            if not pending:
                return
            named = [tenant for tenant in pending if tenant and tenant.isprintable()]
            with self._database.write() as session:
                existing = set(session.scalars(select(Tenant.id).where(Tenant.id.in_(named))))
                for tenant, counts in pending.items():
                    owner = tenant if tenant in existing else None
                    for refusal, count in counts.items():
                        session.add(_row(refusal._replace(tenant=owner), refused=True, count=count))

    def _write_until_stopped(self) -> None:
        stopped = False
        while not stopped:
            stopped = self._stopping.wait(FLUSH_SECONDS)
            try:
                self.flush()
                self.losses.save_some()
            except SQLAlchemyError as error:
                log.error("Cannot write refusals to the audit log: %s", error.__cause__ or error)


def _row(entry: Entry, *, refused: bool, count: int) -> AuditEntry:
    texts = {field: text and printable(text, TEXT_CHARACTERS_MAX) for field, text in entry._asdict().items()}
    return AuditEntry(ts_ms=now_ms(), refused=refused, count=count, **texts)
