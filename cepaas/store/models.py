"""The tables. A change here needs a revision in `cepaas_migrations`; a test compares the two."""

import time
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, ForeignKey, Index, Integer, LargeBinary, MetaData, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

# Only a column spelt INTEGER numbers itself in SQLite, where it has 64 bits anyway.
_SERIAL = BigInteger().with_variant(Integer, "sqlite")
_NEVER_REUSE_SERIALS = {"sqlite_autoincrement": True}


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Base(DeclarativeBase):
    # A later revision can drop only a constraint that has a name.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {int: BigInteger, str: Text, bytes: LargeBinary}


class Listed(Base):
    """A row that is listed oldest first. Cursors are serials, so a serial is never given out twice."""

    __abstract__ = True

    serial: Mapped[int] = mapped_column(_SERIAL, primary_key=True, sort_order=-1)


class Tenant(Listed):
    __tablename__ = "tenants"
    __table_args__ = _NEVER_REUSE_SERIALS

    id: Mapped[str] = mapped_column(unique=True)
    created_ms: Mapped[int] = mapped_column(default=now_ms)
    # The row outlives the tenant, so that nobody can take the name and inherit what is still in the log.
    deleted_ms: Mapped[int | None]
    last_sequence: Mapped[int] = mapped_column(default=0)  # of its latest change
    device_count: Mapped[int] = mapped_column(default=0)  # kept, since counting a fleet at each enrollment is slow


class Device(Listed):
    __tablename__ = "devices"
    __table_args__ = (UniqueConstraint("tenant", "id"), Index(None, "tenant", "serial"), _NEVER_REUSE_SERIALS)

    tenant: Mapped[str] = mapped_column(ForeignKey("tenants.id"))
    id: Mapped[str]
    client_id: Mapped[str] = mapped_column(unique=True)
    created_ms: Mapped[int] = mapped_column(default=now_ms)


class Credential(Listed):
    """Any secret that the server made, so that one look-up by digest authenticates anybody."""

    __tablename__ = "credentials"
    __table_args__ = (Index(None, "tenant", "form", "serial"), _NEVER_REUSE_SERIALS)

    id: Mapped[str] = mapped_column(unique=True)
    digest: Mapped[bytes] = mapped_column(unique=True)
    form: Mapped[str]  # a credentials.Form
    role: Mapped[str]  # an access.Role
    tenant: Mapped[str | None] = mapped_column(ForeignKey("tenants.id"))
    client_id: Mapped[str | None] = mapped_column(ForeignKey("devices.client_id", ondelete="CASCADE"), index=True)
    name: Mapped[str | None]
    created_ms: Mapped[int] = mapped_column(default=now_ms)
    expires_ms: Mapped[int | None] = mapped_column(index=True)


class Counter(Base):
    __tablename__ = "counters"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[int]


class DeployedApp(Listed):
    __tablename__ = "apps"
    __table_args__ = (UniqueConstraint("tenant", "name"), _NEVER_REUSE_SERIALS)

    tenant: Mapped[str] = mapped_column(ForeignKey("tenants.id"))
    name: Mapped[str]
    version: Mapped[int]
    language: Mapped[str]
    source: Mapped[str]
    inputs: Mapped[list[str]] = mapped_column(JSON)
    outputs: Mapped[list[str]] = mapped_column(JSON)
    warnings: Mapped[list[dict[str, Any]]] = mapped_column(JSON)
    created_ms: Mapped[int] = mapped_column(default=now_ms)
    updated_ms: Mapped[int] = mapped_column(default=now_ms)


class PendingChange(Base):
    """The outbox: a change that is committed here and not yet known to be in the log."""

    __tablename__ = "outbox"

    tenant: Mapped[str] = mapped_column(ForeignKey("tenants.id"), primary_key=True)
    sequence: Mapped[int] = mapped_column(primary_key=True)
    format_version: Mapped[int]
    record: Mapped[bytes]


# The two tables of the history have no foreign key: the worker follows the log alone, and must never be refused.


class StoredEvent(Listed):
    __tablename__ = "events"
    __table_args__ = (
        UniqueConstraint("tenant", "id"),
        Index(None, "tenant", "serial"),
        Index(None, "tenant", "app", "serial"),
        Index(None, "tenant", "stream", "serial"),
        _NEVER_REUSE_SERIALS,
    )

    id: Mapped[str]
    tenant: Mapped[str]
    app: Mapped[str]
    stream: Mapped[str]
    ts_ms: Mapped[int]
    document: Mapped[bytes]


class StoredDeadLetter(Listed):
    __tablename__ = "dead_letters"
    __table_args__ = (UniqueConstraint("tenant", "id"), Index(None, "tenant", "serial"), _NEVER_REUSE_SERIALS)

    id: Mapped[str]
    tenant: Mapped[str]
    ts_ms: Mapped[int]
    device: Mapped[str | None]
    stream: Mapped[str | None]
    app: Mapped[str | None]
    reason: Mapped[str]
    payload: Mapped[bytes]
