"""Credentials, and the tables by which a device comes to have one."""

from sqlalchemy import JSON, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from cepaas.store.models.base import NEVER_REUSE_SERIALS, Listed, now_ms


class Credential(Listed):
    """Any secret or certificate that the server made, so that one look-up by digest authenticates anybody."""

    __tablename__ = "credentials"
    __table_args__ = (Index(None, "tenant", "form", "serial"), NEVER_REUSE_SERIALS)

    id: Mapped[str] = mapped_column(unique=True)
    digest: Mapped[bytes] = mapped_column(unique=True)
    form: Mapped[str]  # a credentials.Form
    role: Mapped[str]  # an access.Role
    tenant: Mapped[str | None] = mapped_column(ForeignKey("tenants.id"))
    client_id: Mapped[str | None] = mapped_column(ForeignKey("devices.client_id", ondelete="CASCADE"), index=True)
    user_id: Mapped[str | None] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    parent_id: Mapped[str | None]  # the secret or refresh token that bought this access token, and takes it along
    public_client: Mapped[str | None]  # the OAuth client that a token went to, if that client has no secret
    name: Mapped[str | None]
    created_ms: Mapped[int] = mapped_column(default=now_ms)
    expires_ms: Mapped[int | None] = mapped_column(index=True)


class Authority(Listed):
    """The certificate authority that signs one tenant's device certificates."""

    __tablename__ = "authorities"
    __table_args__ = NEVER_REUSE_SERIALS

    tenant: Mapped[str] = mapped_column(ForeignKey("tenants.id"), unique=True)
    certificate: Mapped[str]  # PEM
    sealed_key: Mapped[bytes]


class EnrollmentToken(Listed):
    __tablename__ = "enrollment_tokens"
    __table_args__ = (Index(None, "tenant", "serial"), NEVER_REUSE_SERIALS)

    tenant: Mapped[str] = mapped_column(ForeignKey("tenants.id"))
    id: Mapped[str] = mapped_column(unique=True)
    digest: Mapped[bytes] = mapped_column(unique=True)
    name: Mapped[str]
    groups: Mapped[list[str]] = mapped_column(JSON)
    uses: Mapped[int] = mapped_column(default=0)
    uses_max: Mapped[int]
    created_ms: Mapped[int] = mapped_column(default=now_ms)
    expires_ms: Mapped[int]


class DeviceRequest(Listed):
    """A device that shows a code and waits for its owner (RFC 8628). It has no tenant until somebody signs in."""

    __tablename__ = "device_requests"
    __table_args__ = NEVER_REUSE_SERIALS

    digest: Mapped[bytes] = mapped_column(unique=True)  # of the device code
    user_code: Mapped[str] = mapped_column(unique=True)  # too short for a hash to hide, and useless without a sign-in
    public_client: Mapped[str | None]  # None if the device showed its secret
    address: Mapped[str] = mapped_column(index=True)
    device_id: Mapped[str]
    hardware_id: Mapped[str | None]
    # The registered device: known from the start if it showed its secret, and otherwise once it is approved.
    client_id: Mapped[str | None] = mapped_column(ForeignKey("devices.client_id", ondelete="CASCADE"), index=True)
    secret_id: Mapped[str | None]  # the credential that it showed, if any
    user_id: Mapped[str | None] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"))
    ticket_digest: Mapped[bytes | None] = mapped_column(unique=True)  # lets that user decide
    approved: Mapped[bool | None]
    interval_seconds: Mapped[int]
    polled_ms: Mapped[int | None]
    expires_ms: Mapped[int] = mapped_column(index=True)


class Agreement(Listed):
    """One version of what a tenant asks of its devices' owners. It never changes, since people have accepted it."""

    __tablename__ = "agreements"
    __table_args__ = (UniqueConstraint("tenant", "version"), NEVER_REUSE_SERIALS)

    tenant: Mapped[str] = mapped_column(ForeignKey("tenants.id"))
    version: Mapped[int]
    text: Mapped[str]
    created_ms: Mapped[int] = mapped_column(default=now_ms)


class Acceptance(Listed):
    """It names the user and the device without a foreign key, since the record must outlive both."""

    __tablename__ = "acceptances"
    __table_args__ = (
        UniqueConstraint("user_id", "client_id", "version"),
        Index(None, "tenant", "serial"),
        NEVER_REUSE_SERIALS,
    )

    tenant: Mapped[str] = mapped_column(ForeignKey("tenants.id"))
    version: Mapped[int]
    user: Mapped[str]
    user_id: Mapped[str]
    device: Mapped[str]
    client_id: Mapped[str]
    ownership: Mapped[str]
    accepted_ms: Mapped[int] = mapped_column(default=now_ms)
