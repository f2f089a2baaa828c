"""How a backtest that is under way changes in the database. Each step holds only if nobody has ended it meanwhile."""

from collections.abc import Collection, Mapping

from sqlalchemy import ColumnElement, Update, insert, select, update

from cepaas.backtest import limits
from cepaas.backtest.results import Findings
from cepaas.store import Database
from cepaas.store.models import now_ms
from cepaas.store.models.backtests import UNDER_WAY, Backtest, BacktestDifference, State

UNTENDED_MS_MAX = 20_000
_ROWS_PER_WRITE = 200  # alarms wait for each write
_INTERRUPTED = "the server stopped before it had finished; run it again"

IS_UNDER_WAY = Backtest.state.in_(UNDER_WAY)


def ending(which: ColumnElement[bool], state: State, reason: str | None = None) -> Update:
    return update(Backtest).where(which, IS_UNDER_WAY).values(state=state, reason=reason, finished_ms=now_ms())


def still_wanted(database: Database, serials: Collection[int]) -> set[int]:
    with database.read() as session:
        return set(session.scalars(select(Backtest.serial).where(Backtest.serial.in_(serials), IS_UNDER_WAY)))


def renew(database: Database, progress: Mapping[int, float | None]) -> None:
    """By serial. None is for one that waits."""
    with database.write() as session:
        for serial, share in progress.items():
            news = {} if share is None else {"state": "running", "progress": share}
            mine = update(Backtest).where(Backtest.serial == serial, IS_UNDER_WAY)
            session.connection().execute(mine.values(tended_ms=now_ms(), **news))


def finish(database: Database, serial: int, findings: Findings) -> None:
    """It may be repeated after an error."""
    this = Backtest.serial == serial
    with database.read() as session:
        stored = len(session.scalars(select(BacktestDifference.serial).filter_by(backtest=serial)).all())
    for start in range(stored, len(findings.differences), _ROWS_PER_WRITE):
        some = findings.differences[start : start + _ROWS_PER_WRITE]
        rows = [{"backtest": serial, "change": it.change, "stream": it.stream, "document": it.document} for it in some]
        with database.write() as session:
            connection = session.connection()
            if not connection.execute(update(Backtest).where(this, IS_UNDER_WAY).values(tended_ms=now_ms())).rowcount:
                return
            connection.execute(insert(BacktestDifference), rows)
    if findings.failure is None:
        end = ending(this, "done").values(progress=1.0, result=findings.result)
    else:
        end = ending(this, "failed", findings.failure[: limits.MESSAGE_CHARACTERS_MAX].replace("\0", "\\0"))
    with database.write() as session:
        session.connection().execute(end)


def interrupt(database: Database, which: ColumnElement[bool]) -> None:
    with database.read() as session:
        if session.scalar(select(Backtest.serial).where(which, IS_UNDER_WAY).limit(1)) is None:
            return
    with database.write() as session:
        session.connection().execute(ending(which, "interrupted", _INTERRUPTED))


def interrupt_untended(database: Database) -> None:
    """Those of a core that has died."""
    interrupt(database, Backtest.tended_ms < now_ms() - UNTENDED_MS_MAX)
