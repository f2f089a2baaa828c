"""Bring a database up to this release's schema."""

from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.exc import DBAPIError

from cepaas.store.database import Database, Lock, StoreError


def open_database(url: str) -> Database:
    """The database at `url`, migrated and ready for use."""
    database = Database(url)
    try:
        migrate(database)
    except BaseException:
        database.close()
        raise
    return database


def migrate(database: Database) -> None:
    """Apply the missing revisions, all or none. Of several processes that start at once, one does the work."""
    config = Config()
    config.set_main_option("script_location", str(files("cepaas_migrations")).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    try:
        with database.write(Lock.MIGRATION) as session:
            config.attributes["connection"] = session.connection()
            current = MigrationContext.configure(session.connection()).get_current_revision()
            if current is not None and current not in known:
                raise StoreError(
                    f"the database was written by a newer release of cepaas: its schema is {current}, and this release "
                    f"knows up to {max(known)}. Upgrade cepaas, or restore a backup from before the upgrade"
                )
            command.upgrade(config, "head")
    except DBAPIError as error:
        raise StoreError(f"cannot open the database: {error.orig}") from error
