"""Which tables an app has. They follow its source, in the transaction that changes that."""

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session

from cepaas.language import Advice
from cepaas.language.errors import Position
from cepaas.language.plan import App, Table
from cepaas.language.schema import Attribute, Schema, Type
from cepaas.pipeline.tables import declared
from cepaas.store.models.apps import AppTable, DeployedApp


def follow(session: Session, app: DeployedApp, plan: App) -> None:
    """After a deploy. As in the engine, a table keeps its rows only if it is defined as before."""
    new = {name: _stored(table) for name, table in declared(plan).items()}
    for old in session.scalars(select(AppTable).where(of(app))).all():
        if new.get(old.name) == (old.columns, old.primary_key):
            del new[old.name]
        else:
            session.delete(old)
    session.flush()  # or the inserts would come first, and clash
    place = {"tenant": app.tenant, "app": app.name, "defined_sequence": app.sequence}
    session.add_all(
        AppTable(name=name, columns=columns, primary_key=key, **place) for name, (columns, key) in new.items()
    )


def losses(session: Session, tenant: str, app: str, plan: App) -> list[Advice]:
    """Before a deploy: a warning for each table whose rows it would throw away."""
    new = declared(plan)
    places = {query.source: query.at for query in plan.queries if isinstance(query.source, Table)}
    warnings = []
    for old in session.scalars(select(AppTable).where(AppTable.tenant == tenant, AppTable.app == app)):
        table = new.get(old.name)
        if (old.rows or old.reached_sequence < old.edited_sequence) and table != plan_of(old):
            at, why = (places[table], "has other columns or another key") if table else (Position(1, 1), "is gone")
            warnings.append(
                at.advice("table-emptied", f'table "{old.name}" {why} in this version, so it loses its rows')
            )
    return warnings


def remove(session: Session, app: DeployedApp) -> None:
    session.execute(delete(AppTable).where(of(app)))


def of(app: DeployedApp) -> ColumnElement[bool]:
    return (AppTable.tenant == app.tenant) & (AppTable.app == app.name)


def plan_of(table: AppTable) -> Table:
    attributes = tuple(Attribute(name, Type(kind)) for name, kind in table.columns)
    return Table(Schema(table.name, attributes), tuple(table.primary_key))


def _stored(table: Table) -> tuple[list[list[str]], list[int]]:
    return [[name, kind.value] for name, kind in table.schema.attributes], list(table.primary_key)
