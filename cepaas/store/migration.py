"""Bring a database up to this release's schema."""

from contextlib import closing
from importlib.resources import files

from sqlalchemy import Connection, inspect, text
from sqlalchemy.exc import DBAPIError

from cepaas.store.database import Database
from cepaas.store.errors import StoreError

LONG_STATEMENT_SECONDS_MAX = 6 * 3600  # enough to index a large history


def open_database(url: str) -> Database:
    """The database at `url`, migrated and ready for use."""
    try:
        with closing(Database(url)) as database, database.read() as session:
            current = revision_of(session.connection())
        if current != known_revisions()[-1]:
            with closing(Database(url, LONG_STATEMENT_SECONDS_MAX)) as database:
                migrate(database)
    except DBAPIError as error:
        raise StoreError(f"cannot open the database: {reason(error)}") from error
    return Database(url)


def migrate(database: Database) -> None:
    """Apply the missing revisions, all or none. Of several processes that start at once, one does the work."""
    with database.write() as session:
        upgrade(session.connection())


def upgrade(connection: Connection, revision: str = "head") -> None:
    """Within the caller's transaction."""
    # Only here, so that a start with nothing to migrate does not wait for Alembic to load.
    from alembic import command
    from alembic.config import Config

    current, known = revision_of(connection), known_revisions()
    if current is not None and current not in known:
        raise StoreError(
            f"the database was written by a newer release of cepaas: its schema is {current}, and this release "
            f"knows up to {known[-1]}. Upgrade cepaas, or restore a backup from before the upgrade"
        )
    config = Config()
    config.set_main_option("script_location", str(files("cepaas_migrations")).replace("%", "%%"))
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


def revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def known_revisions() -> list[str]:
    """Oldest first. A revision's file starts with its number."""
    names = (each.name for each in files("cepaas_migrations").joinpath("versions").iterdir())
    return sorted(name.partition("_")[0] for name in names if name[0].isdigit())


def reason(error: DBAPIError) -> str:
    """What the driver said, on one line."""
    return " ".join(str(error.orig).split())
