"""Connections to PostgreSQL that never wait for ever, and whose errors quote no data."""

from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.errors import IdleInTransactionSessionTimeout, ReadOnlySqlTransaction, _WaitTimeout
from sqlalchemy import URL, Engine, create_engine, event

from cepaas.store.errors import StoreError

PING_SECONDS_MAX = 3
CANCEL_SECONDS = 5  # for the server to say that it has cancelled a statement
IDLE_CONNECTIONS_MAX = 10

# The URL may override these. Keep-alives find a host that has vanished, in about 20 s.
_DEFAULTS = {
    "application_name": "cepaas",
    "connect_timeout": "3",
    "keepalives_idle": "10",
    "keepalives_interval": "3",
    "keepalives_count": "3",
    "tcp_user_timeout": "20000",
}
_SET_UP = """
SELECT current_setting('server_encoding'), set_config('statement_timeout', %s, false),
    -- The log is trimmed on the strength of a commit, so it must be on disk. A stronger choice stands.
    set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)
"""

Answer = TypeVar("Answer")


class _Connection(psycopg.Connection[Any]):
    """A frozen server enforces no timeout while its kernel answers keep-alives, so the client must keep time itself."""

    answer_seconds_max: float = PING_SECONDS_MAX

    def wait(self, gen: PQGen[Answer], interval: float = 0.1, timeout: float | None = None) -> Answer:
        # Only the pool's check that a connection is alive runs outside a transaction.
        seconds_max = PING_SECONDS_MAX if self.autocommit else self.answer_seconds_max
        try:
            return super().wait(gen, interval, timeout or seconds_max)
        except _WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"the database did not answer within {seconds_max:g} s") from None
        except (IdleInTransactionSessionTimeout, ReadOnlySqlTransaction) as error:
            # A new connection may cure these: after a failover, it finds the new primary.
            self.pgconn.finish()
            raise psycopg.OperationalError(str(error.diag.message_primary)) from None
        except psycopg.Error as error:
            if error.diag.message_primary:
                error.args = (error.diag.message_primary,)  # the detail quotes the row, and errors get logged
            raise


def open_engine(url: URL, statement_seconds_max: float) -> Engine:
    if "@" in (url.host or ""):  # what passes for the host is then the end of the password, and errors would show it
        raise StoreError('the database\'s URL has more than one "@": write the one in the password as %40')
    engine = create_engine(
        url.set(drivername="postgresql+psycopg", query=_DEFAULTS | dict(url.query) | {"client_encoding": "utf8"}),
        hide_parameters=True,
        isolation_level="REPEATABLE READ",  # a reader sees one moment, as it does in SQLite
        pool_pre_ping=True,
        pool_size=IDLE_CONNECTIONS_MAX,
        max_overflow=-1,  # each role's threads are bounded already
        use_native_hstore=False,
    )

    @event.listens_for(engine, "do_connect")
    def connect(_: object, __: object, ___: object, parameters: dict[str, Any]) -> _Connection:
        connection = _Connection.connect(**parameters)
        connection.answer_seconds_max = statement_seconds_max + CANCEL_SECONDS
        try:
            [(encoding, *_)] = connection.execute(_SET_UP, [f"{statement_seconds_max}s"])
            connection.commit()
            if encoding != "UTF8":
                raise StoreError(f"the database's encoding is {encoding}: create it with ENCODING 'UTF8'")
        except BaseException:
            connection.close()
            raise
        return connection

    return engine
