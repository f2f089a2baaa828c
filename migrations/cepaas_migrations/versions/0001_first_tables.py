"""Tenants, devices, credentials, apps, the outbox and the history."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.schema import SchemaItem

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_tenants()
    _create_devices()
    _create_credentials()
    _create_apps()
    _create_history()


def _create_listed(table: str, *items: SchemaItem) -> None:
    serial = sa.Column("serial", sa.BigInteger().with_variant(sa.Integer, "sqlite"), nullable=False)
    op.create_table(
        table, serial, *items, sa.PrimaryKeyConstraint("serial", name=f"pk_{table}"), sqlite_autoincrement=True
    )


def _tenant_key(table: str) -> SchemaItem:
    return sa.ForeignKeyConstraint(["tenant"], ["tenants.id"], name=f"fk_{table}_tenant")


def _create_tenants() -> None:
    _create_listed(
        "tenants",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("created_ms", sa.BigInteger, nullable=False),
        sa.Column("deleted_ms", sa.BigInteger),
        sa.Column("last_sequence", sa.BigInteger, nullable=False),
        sa.Column("device_count", sa.BigInteger, nullable=False),
        sa.UniqueConstraint("id", name="uq_tenants_id"),
    )


def _create_devices() -> None:
    _create_listed(
        "devices",
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("client_id", sa.Text, nullable=False),
        sa.Column("created_ms", sa.BigInteger, nullable=False),
        _tenant_key("devices"),
        sa.UniqueConstraint("tenant", "id", name="uq_devices_tenant_id"),
        sa.UniqueConstraint("client_id", name="uq_devices_client_id"),
        sa.Index("ix_devices_tenant_serial", "tenant", "serial"),
    )


def _create_credentials() -> None:
    _create_listed(
        "credentials",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("form", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("tenant", sa.Text),
        sa.Column("client_id", sa.Text),
        sa.Column("name", sa.Text),
        sa.Column("created_ms", sa.BigInteger, nullable=False),
        sa.Column("expires_ms", sa.BigInteger),
        _tenant_key("credentials"),
        sa.ForeignKeyConstraint(
            ["client_id"], ["devices.client_id"], name="fk_credentials_client_id", ondelete="CASCADE"
        ),
        sa.UniqueConstraint("id", name="uq_credentials_id"),
        sa.UniqueConstraint("digest", name="uq_credentials_digest"),
        sa.Index("ix_credentials_tenant_form_serial", "tenant", "form", "serial"),
        sa.Index("ix_credentials_client_id", "client_id"),
        sa.Index("ix_credentials_expires_ms", "expires_ms"),
    )
    counters = op.create_table(
        "counters",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_counters"),
    )
    op.bulk_insert(counters, [{"name": "revocations", "value": 0}])


def _create_apps() -> None:
    _create_listed(
        "apps",
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("language", sa.Text, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("inputs", sa.JSON, nullable=False),
        sa.Column("outputs", sa.JSON, nullable=False),
        sa.Column("warnings", sa.JSON, nullable=False),
        sa.Column("created_ms", sa.BigInteger, nullable=False),
        sa.Column("updated_ms", sa.BigInteger, nullable=False),
        _tenant_key("apps"),
        sa.UniqueConstraint("tenant", "name", name="uq_apps_tenant_name"),
    )
    op.create_table(
        "outbox",
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("format_version", sa.BigInteger, nullable=False),
        sa.Column("record", sa.LargeBinary, nullable=False),
        _tenant_key("outbox"),
        sa.PrimaryKeyConstraint("tenant", "sequence", name="pk_outbox"),
    )


def _create_history() -> None:
    _create_listed(
        "events",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("app", sa.Text, nullable=False),
        sa.Column("stream", sa.Text, nullable=False),
        sa.Column("ts_ms", sa.BigInteger, nullable=False),
        sa.Column("document", sa.LargeBinary, nullable=False),
        sa.UniqueConstraint("tenant", "id", name="uq_events_tenant_id"),
        sa.Index("ix_events_tenant_serial", "tenant", "serial"),
        sa.Index("ix_events_tenant_app_serial", "tenant", "app", "serial"),
        sa.Index("ix_events_tenant_stream_serial", "tenant", "stream", "serial"),
    )
    _create_listed(
        "dead_letters",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("ts_ms", sa.BigInteger, nullable=False),
        sa.Column("device", sa.Text),
        sa.Column("stream", sa.Text),
        sa.Column("app", sa.Text),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("payload", sa.LargeBinary, nullable=False),
        sa.UniqueConstraint("tenant", "id", name="uq_dead_letters_tenant_id"),
        sa.Index("ix_dead_letters_tenant_serial", "tenant", "serial"),
    )
