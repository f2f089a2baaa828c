"""Slows the guessing of what people choose: passwords, PINs and codes. The counts are shared by every process.

Each key has a debt of time. A guess adds to it, the clock pays it off, and past a limit guesses are refused. A refused
guess adds nothing, so the wait is never longer than one refill, whatever anybody does.
"""

import hashlib
import math
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from cepaas.store.database import Database
from cepaas.store.models import now_ms
from cepaas.store.models.people import Throttle


class Allowance(NamedTuple):
    burst: int  # guesses in a row
    refill_seconds: float  # between guesses after that

    @property
    def refill_ms(self) -> int:
        return round(self.refill_seconds * 1000)


def wait_seconds(database: Database, allowances: Mapping[str, Allowance]) -> int:
    """How long until every key allows a guess. It only reads, so a flood of refusals holds up no writer."""
    with database.read() as session:
        return _wait_seconds(session, allowances)


def charge(database: Database, allowances: Mapping[str, Allowance]) -> int:
    """Count a guess against every key and return 0, or count nothing and return the seconds to wait.

    Charge before checking the guess and refund a right one, or guesses sent together would all get through.
    """
    if wait := wait_seconds(database, allowances):
        return wait
    with database.write() as session:
        rows = {}
        for key in sorted(allowances):  # in one order, so that two transactions cannot deadlock
            session.connection().execute(database.insert_new(Throttle).values(key=_digest(key), forgiven_ms=now_ms()))
            rows[key] = session.scalars(select(Throttle).where(Throttle.key == _digest(key)).with_for_update()).one()
        if wait := _wait_seconds(session, allowances):
            return wait
        for key, row in rows.items():
            row.forgiven_ms = max(row.forgiven_ms, now_ms()) + allowances[key].refill_ms
    return 0


def refund(database: Database, allowances: Mapping[str, Allowance]) -> None:
    """Take back one charge. Earlier wrong guesses still count: a right one must not buy a guesser more."""
    with database.write() as session:
        for key in sorted(allowances):
            earlier = Throttle.forgiven_ms - allowances[key].refill_ms
            session.execute(update(Throttle).where(Throttle.key == _digest(key)).values(forgiven_ms=earlier))


def forgive(session: Session, key: str) -> None:
    session.execute(delete(Throttle).where(Throttle.key == _digest(key)))


def _wait_seconds(session: Session, allowances: Mapping[str, Allowance]) -> int:
    by_digest = {_digest(key): allowance for key, allowance in allowances.items()}
    debts = session.execute(select(Throttle.key, Throttle.forgiven_ms).where(Throttle.key.in_(by_digest)))
    open_ms = [forgiven_ms - (by_digest[key].burst - 1) * by_digest[key].refill_ms for key, forgiven_ms in debts]
    return max(0, math.ceil((max(open_ms, default=0) - now_ms()) / 1000))


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
