"""Tenants, their users, and the record of what they did."""

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from cepaas.store.models.base import NEVER_REUSE_SERIALS, Base, Listed, now_ms


class Tenant(Listed):
    __tablename__ = "tenants"
    __table_args__ = NEVER_REUSE_SERIALS

    id: Mapped[str] = mapped_column(unique=True)
    created_ms: Mapped[int] = mapped_column(default=now_ms)
    # The row outlives the tenant, so that nobody can take the name and inherit what is still in the log.
    deleted_ms: Mapped[int | None]
    suspended_ms: Mapped[int | None]  # while it is set, none of its credentials works
    last_sequence: Mapped[int] = mapped_column(default=0)  # of its latest change
    device_count: Mapped[int] = mapped_column(default=0)  # kept, since counting a fleet at each enrollment is slow


class User(Listed):
    __tablename__ = "users"
    __table_args__ = (UniqueConstraint("tenant", "name"), Index(None, "tenant", "serial"), NEVER_REUSE_SERIALS)

    id: Mapped[str] = mapped_column(unique=True)  # random, so that a new user with an old name inherits nothing
    tenant: Mapped[str] = mapped_column(ForeignKey("tenants.id"))
    name: Mapped[str]  # in lower case
    full_name: Mapped[str | None]
    role: Mapped[str]  # an access.Role
    password_hash: Mapped[str | None]  # a PHC string, which names its algorithm and version; None until one is set
    reset_digest: Mapped[bytes | None] = mapped_column(unique=True)
    reset_expires_ms: Mapped[int | None]
    created_ms: Mapped[int] = mapped_column(default=now_ms)
    signed_in_ms: Mapped[int | None]


class KnownAddress(Base):
    """Somewhere that a user has signed in from. Wrong guesses from elsewhere do not hold them up there."""

    __tablename__ = "known_addresses"

    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    address: Mapped[str] = mapped_column(primary_key=True)
    seen_ms: Mapped[int]


class Throttle(Listed):
    """Recent wrong guesses against one account or from one address."""

    __tablename__ = "throttles"
    __table_args__ = NEVER_REUSE_SERIALS

    key: Mapped[bytes] = mapped_column(unique=True)  # a digest: people type passwords into the box for their name
    forgiven_ms: Mapped[int] = mapped_column(index=True)  # when the last of the guesses is forgotten


class AuditEntry(Listed):
    """It has no foreign key, since it outlives whoever it names."""

    __tablename__ = "audit"
    __table_args__ = (
        Index(None, "tenant", "serial"),
        Index(None, "tenant", "refused", "serial"),
        NEVER_REUSE_SERIALS,
    )

    tenant: Mapped[str | None]  # None for what concerns the server as a whole
    ts_ms: Mapped[int]
    refused: Mapped[bool]
    actor_kind: Mapped[str | None]  # an access.Kind; None for a stranger
    actor: Mapped[str | None]
    address: Mapped[str | None]
    action: Mapped[str]
    target: Mapped[str | None]
    detail: Mapped[str | None]
    count: Mapped[int]
