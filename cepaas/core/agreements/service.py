from sqlalchemy import select
from sqlalchemy.orm import Session

from cepaas.core.enrollment import limits
from cepaas.core.errors import Invalid, LimitReached, NotFound
from cepaas.core.paging import Rows, Window, read_page
from cepaas.core.tenants import service as tenants
from cepaas.store import Database
from cepaas.store.models.credentials import Acceptance, Agreement


def publish(database: Database, tenant: str, text: str) -> Agreement:
    """The current text again makes no new version, so a script may be run twice."""
    if not text.strip():
        raise Invalid('"text" is blank')
    with database.write() as session:
        tenants.lock(session, tenant)
        latest = current(session, tenant)
        if latest and latest.text == text:
            return latest
        agreement = Agreement(tenant=tenant, version=latest.version + 1 if latest else 1, text=text)
        if agreement.version > limits.AGREEMENTS_PER_TENANT_MAX:
            raise LimitReached(f"an agreement may have {limits.AGREEMENTS_PER_TENANT_MAX} versions")
        session.add(agreement)
    return agreement


def current(session: Session, tenant: str) -> Agreement | None:
    versions = select(Agreement).where(Agreement.tenant == tenant)
    return session.scalar(versions.order_by(Agreement.version.desc()).limit(1))


def get(database: Database, tenant: str, version: int) -> Agreement:
    with database.read() as session:
        agreement = session.scalar(select(Agreement).where(Agreement.tenant == tenant, Agreement.version == version))
    if agreement is None:
        raise NotFound(f"the agreement has no version {version}")
    return agreement


def page(database: Database, tenant: str, window: Window) -> Rows[Agreement]:
    return read_page(database, Agreement, window, Agreement.tenant == tenant, size_bytes=lambda row: len(row.text))


def acceptances(database: Database, tenant: str, window: Window, **equal: str | int | None) -> Rows[Acceptance]:
    filters = [getattr(Acceptance, column) == value for column, value in equal.items() if value is not None]
    return read_page(database, Acceptance, window, Acceptance.tenant == tenant, *filters)
