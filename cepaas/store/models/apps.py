"""Apps, their versions, and the changes to them that are on their way to the log."""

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
    exports: Mapped[list[str]] = mapped_column(JSON)
    attributes: Mapped[dict[str, dict[str, str]]] = mapped_column(JSON)  # the types in each input and export
    warnings: Mapped[list[dict[str, Any]]] = mapped_column(JSON)
    state: Mapped[str]  # running, paused, suspended or expired; see `state_now`
    reason: Mapped[str | None]  # for a suspension
    lifetime_seconds: Mapped[int | None]
    expires_ms: Mapped[int | None]
    sequence: Mapped[int]  # of its latest deploy in the log
    stopped_sequence: Mapped[int]  # the engine has nothing new to report of deploys up to this one
    created_ms: Mapped[int] = mapped_column(default=now_ms)
    updated_ms: Mapped[int] = mapped_column(default=now_ms)

    @property
    def state_now(self) -> str:
        """An app sees no reading from after its end, even while the engine is too far behind to have said so."""
        is_over = self.expires_ms is not None and self.expires_ms <= now_ms()
        return "expired" if is_over and self.state != "suspended" else self.state


class AppVersion(Listed):
    __tablename__ = "app_versions"
    __table_args__ = (UniqueConstraint("tenant", "app", "version"), NEVER_REUSE_SERIALS)

    tenant: Mapped[str] = mapped_column(ForeignKey("tenants.id"))
    app: Mapped[str]
    version: Mapped[int]
    language: Mapped[str]
    source: Mapped[str]
    author: Mapped[str]
    restores: Mapped[int | None]  # the version that a rollback copied
    created_ms: Mapped[int] = mapped_column(default=now_ms)


class PendingChange(Base):
    """The outbox: a change that is committed here and not yet known to be in the log."""

    __tablename__ = "outbox"

    tenant: Mapped[str] = mapped_column(ForeignKey("tenants.id"), primary_key=True)
    sequence: Mapped[int] = mapped_column(primary_key=True)
    format_version: Mapped[int]
    record: Mapped[bytes]
