"""Waits for what an outside queue, such as ActiveMQ, has accepted to reach the log in the data directory."""

import time
from contextlib import closing

from sqlalchemy import Connection, text

from cepaas.backup import layout, moment
from cepaas.backup.archive import BackupError
from cepaas.settings import Settings

CATCH_UP_SECONDS_MAX = 90  # longer than the slowest tick


def is_used(settings: Settings) -> bool:
    with closing(moment.connect(settings.data / layout.LOG)) as log:
        return settings.queue != "embedded" or log.execute("SELECT 1 FROM marks").fetchone() is not None


def catch_up(settings: Settings) -> None:
    """Ticks travel behind the records, so once one from after this call is in the log, all earlier records are."""
    began_us, deadline = time.time_ns() // 1000, time.monotonic() + CATCH_UP_SECONDS_MAX
    with closing(moment.connect(settings.data / layout.LOG)) as log:
        while log.execute("SELECT clock_us FROM clock").fetchall()[0][0] < began_us:
            if time.monotonic() > deadline:
                raise BackupError(
                    f"the engine has not caught up with the queue in {CATCH_UP_SECONDS_MAX} s, so acknowledged "
                    "readings would be missing: see /readyz, and try again"
                )
            time.sleep(0.02)


def changes_sent(database: Connection) -> int:
    """How many changes, such as deploys, have left the outbox. For a moment each is in the queue and nowhere else."""
    query = "SELECT (SELECT coalesce(sum(last_sequence), 0) FROM tenants) - (SELECT count(*) FROM outbox)"
    return int(database.scalar(text(query)))
