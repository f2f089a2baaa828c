"""Secrets that the server made."""

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from cepaas.store.models.base import NEVER_REUSE_SERIALS, Listed, now_ms


class Credential(Listed):
    """Any secret that the server made, so that one look-up by digest authenticates anybody."""

    __tablename__ = "credentials"
    __table_args__ = (Index(None, "tenant", "form", "serial"), NEVER_REUSE_SERIALS)

    id: Mapped[str] = mapped_column(unique=True)
    digest: Mapped[bytes] = mapped_column(unique=True)
    form: Mapped[str]  # a credentials.Form
    role: Mapped[str]  # an access.Role
    tenant: Mapped[str | None] = mapped_column(ForeignKey("tenants.id"))
    client_id: Mapped[str | None] = mapped_column(ForeignKey("devices.client_id", ondelete="CASCADE"), index=True)
    user_id: Mapped[str | None] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    name: Mapped[str | None]
    created_ms: Mapped[int] = mapped_column(default=now_ms)
    expires_ms: Mapped[int | None] = mapped_column(index=True)
