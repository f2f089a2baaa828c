"""A tenant's devices."""

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from cepaas.store.models.base import NEVER_REUSE_SERIALS, Listed, now_ms


class Device(Listed):
    __tablename__ = "devices"
    __table_args__ = (UniqueConstraint("tenant", "id"), Index(None, "tenant", "serial"), NEVER_REUSE_SERIALS)

    tenant: Mapped[str] = mapped_column(ForeignKey("tenants.id"))
    id: Mapped[str]
    client_id: Mapped[str] = mapped_column(unique=True)
    created_ms: Mapped[int] = mapped_column(default=now_ms)
