"""Why readings are not acknowledged, if they are not. The core says it, since the engine may be what is down."""

from cepaas import metrics
from cepaas.metrics import exposition, readiness
from cepaas.queue import records_on_the_way
from cepaas.queue.valve import Valve
from cepaas.settings import RoleName, Settings
from cepaas.store import Database


def troubles(settings: Settings, database: Database, valve: Valve) -> list[str]:
    """Anybody may ask, so this names no tenant."""
    found = []
    if absent := readiness.waiting_for(settings):
        found.append(f"waiting for the {' and the '.join(absent)}")
    if queue_is_down(settings, absent):
        found.append("the queue is down")
    if not database.answers():
        found.append("the database is down")
    if valve.disk_full:
        found.append("the disk is full")
    if count := len(valve.behind):
        found.append(f"the engine is far behind on {count} {'tenant' if count == 1 else 'tenants'}")
    return found


def queue_is_down(settings: Settings, absent: list[RoleName]) -> bool:
    """The broker commits at every tick, so it always knows."""
    return "broker" not in absent and bool(exposition.value(settings, "broker", metrics.queue_down))


def set_gauges(settings: Settings, valve: Valve) -> None:
    unread = sum(backlog.records for backlog in valve.backlogs.values())
    metrics.queue_depth.set(records_on_the_way(settings) + unread)
    metrics.tenants_held_back.set(len(valve.behind))
    metrics.disk_full.set(valve.disk_full)
