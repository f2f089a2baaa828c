"""What the apps found. These tables have no foreign key: the worker follows the log alone, and must never be refused."""

from sqlalchemy import Index, UniqueConstraint
from sqlalchemy.orm import Mapped

from cepaas.store.models.base import NEVER_REUSE_SERIALS, Listed


class StoredEvent(Listed):
    __tablename__ = "events"
    __table_args__ = (
        UniqueConstraint("tenant", "id"),
        Index(None, "tenant", "serial"),
        Index(None, "tenant", "app", "serial"),
        Index(None, "tenant", "stream", "serial"),
        NEVER_REUSE_SERIALS,
    )

    id: Mapped[str]
    tenant: Mapped[str]
    app: Mapped[str]
    stream: Mapped[str]
    ts_ms: Mapped[int]
    document: Mapped[bytes]


class StoredDeadLetter(Listed):
    __tablename__ = "dead_letters"
    __table_args__ = (UniqueConstraint("tenant", "id"), Index(None, "tenant", "serial"), NEVER_REUSE_SERIALS)

    id: Mapped[str]
    tenant: Mapped[str]
    ts_ms: Mapped[int]
    device: Mapped[str | None]
    stream: Mapped[str | None]
    app: Mapped[str | None]
    reason: Mapped[str]
    payload: Mapped[bytes]
