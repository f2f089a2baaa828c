"""The sources that an app has had."""

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session, defer

from cepaas.core import limits
from cepaas.core.errors import NotFound
from cepaas.core.paging import Rows, Window, read_page
from cepaas.store import Database
from cepaas.store.models.apps import AppVersion, DeployedApp


def add(session: Session, app: DeployedApp, author: str, restores: int | None) -> None:
    """Keep the app's current version, in place of its oldest if it has too many."""
    session.add(
        AppVersion(
            tenant=app.tenant,
            app=app.name,
            version=app.version,
            language=app.language,
            source=app.source,
            author=author,
            restores=restores,
        )
    )
    session.execute(delete(AppVersion).where(_of(app), AppVersion.version <= app.version - limits.APP_VERSIONS_MAX))


def get(database: Database, app: DeployedApp, version: int) -> AppVersion:
    with database.read() as session:
        found = session.scalar(select(AppVersion).where(_of(app), AppVersion.version == version))
    if found is None:
        oldest = max(1, app.version - limits.APP_VERSIONS_MAX + 1)
        raise NotFound(f'the app "{app.name}" has no version {version}; it has {oldest} to {app.version}')
    return found


def page(database: Database, app: DeployedApp, window: Window) -> Rows[AppVersion]:
    """Without their sources."""
    return read_page(database, AppVersion, window, _of(app), options=(defer(AppVersion.source),))


def remove(session: Session, app: DeployedApp) -> None:
    session.execute(delete(AppVersion).where(_of(app)))


def _of(app: DeployedApp) -> ColumnElement[bool]:
    return (AppVersion.tenant == app.tenant) & (AppVersion.app == app.name)
