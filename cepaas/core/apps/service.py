from sqlalchemy import func, select
from sqlalchemy.orm import Session, defer

from cepaas.core import limits, outbox
from cepaas.core.errors import LimitReached, NotFound
from cepaas.core.paging import Rows, Window, read_page
from cepaas.core.quotas import service as quotas
from cepaas.core.tenants import service as tenants
from cepaas.engine import Runtime
from cepaas.language import App, parse
from cepaas.store import Database
from cepaas.store.models import DeployedApp, now_ms


def check(language: str, source: str) -> App:
    """Take the app as far as the engine will, so that nothing it cannot run enters the log. Raises QueryError."""
    app = parse(source, language=language)
    Runtime(app, now_ms())
    return app


def save(
    database: Database, tenant: str, name: str, language: str, source: str, checked: App
) -> tuple[DeployedApp, bool]:
    """The app as it now stands, and whether it is new. The same source again is no change, so its state survives."""
    with database.write() as session:
        owner = tenants.lock(session, tenant)
        existing = _find(session, tenant, name)
        if existing and (existing.language, existing.source) == (language, source):
            return existing, False
        app = existing or _new(session, tenant, name)
        app.version += 1
        app.language, app.source, app.updated_ms = language, source, now_ms()
        app.inputs, app.outputs = list(checked.inputs), list(checked.outputs)
        app.warnings = [advice._asdict() for advice in checked.warnings]
        session.add(app)
        outbox.deploy(session, owner, app)
    return app, existing is None


def get(database: Database, tenant: str, name: str) -> DeployedApp:
    with database.read() as session:
        return _one(session, tenant, name)


def page(database: Database, tenant: str, window: Window) -> Rows[DeployedApp]:
    """Without their sources and warnings."""
    light = (defer(DeployedApp.source), defer(DeployedApp.warnings))
    return read_page(database, DeployedApp, window, DeployedApp.tenant == tenant, options=light)


def remove(database: Database, tenant: str, name: str) -> None:
    with database.write() as session:
        owner = tenants.lock(session, tenant)
        session.delete(_one(session, tenant, name))
        outbox.undeploy(session, owner, name)


def _new(session: Session, tenant: str, name: str) -> DeployedApp:
    count = session.scalars(select(func.count()).where(DeployedApp.tenant == tenant)).one()
    quotas.check_apps(session, tenant, count + 1)
    if count >= limits.APPS_PER_TENANT_MAX:
        raise LimitReached(f"a tenant may have {limits.APPS_PER_TENANT_MAX} apps; delete one, or merge several")
    return DeployedApp(tenant=tenant, name=name, version=0, created_ms=now_ms())


def _find(session: Session, tenant: str, name: str) -> DeployedApp | None:
    return session.scalar(select(DeployedApp).where(DeployedApp.tenant == tenant, DeployedApp.name == name))


def _one(session: Session, tenant: str, name: str) -> DeployedApp:
    if (app := _find(session, tenant, name)) is None:
        raise NotFound(f'there is no app "{name}"')
    return app
