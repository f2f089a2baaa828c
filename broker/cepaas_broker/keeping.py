"""Loads the kept sessions, stores their progress, and drops those whose owners are gone."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from cepaas.access import RIGHTS, Right
from cepaas.settings import Settings
from cepaas.store import Database
from cepaas_broker.limits import Limits
from cepaas_broker.receipts import Receipts
from cepaas_broker.roster import Roster
from cepaas_broker.sessions import Sessions
from cepaas_broker.sessions.owners import Owners
from cepaas_broker.sessions.store import SessionStore
from cepaas_broker.sessions.writer import Writer

INTERVAL_S = 1.0

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def keeping(settings: Settings, limits: Limits, database: Database, receipts: Receipts) -> AsyncIterator[Roster]:
    """Enter before the first client is let in, and leave after the last has gone."""
    store = SessionStore(settings.folder("broker") / "sessions.db")
    stored = store.open()
    with contextlib.closing(store), contextlib.closing(Sessions(limits, database)) as sessions:
        roster, owners = Roster(limits, receipts, sessions, Writer(store)), Owners(database)
        roster.restore(stored)
        del stored
        await _evict_orphans(roster, owners)
        await roster.checkpoint()
        tasks = [asyncio.create_task(_checkpoint(roster)), asyncio.create_task(_watch_owners(roster, owners))]
        try:
            yield roster
        finally:
            for task in tasks:
                task.cancel()
            await roster.checkpoint()


async def _checkpoint(roster: Roster) -> None:
    while True:
        await asyncio.sleep(INTERVAL_S)
        await asyncio.shield(roster.checkpoint())


async def _watch_owners(roster: Roster, owners: Owners) -> None:
    while True:
        await asyncio.sleep(INTERVAL_S)
        await _evict_orphans(roster, owners)


async def _evict_orphans(roster: Roster, owners: Owners) -> None:
    """This only tidies up: whoever would resume a session must first sign in, and still have the right to it."""
    try:
        if not await asyncio.to_thread(owners.may_have_changed):
            return
        seats = roster.kept()
        roles = await asyncio.to_thread(owners.roles, {seat.identity for seat in seats})
    except Exception as error:
        log.error("Cannot check who still owns the kept MQTT sessions: %s", error)
        return
    for seat in seats:
        role = roles.get(seat.identity)
        if role is None or (seat.subscriber and seat.subscriber.reads_history and Right.SUBSCRIBE not in RIGHTS[role]):
            roster.evict(seat)
