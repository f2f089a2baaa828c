"""Apps, and the changes to them that are on their way to the log."""

from typing import Any

from sqlalchemy import JSON, ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from cepaas.store.models.base import NEVER_REUSE_SERIALS, Base, Listed, now_ms


class DeployedApp(Listed):
    __tablename__ = "apps"
    __table_args__ = (UniqueConstraint("tenant", "name"), NEVER_REUSE_SERIALS)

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
