"""The clock domains in a snapshot. Their timers are saved with the runtime's, by query."""

from collections.abc import Callable, Container, Mapping
from typing import Any

from cepaas.engine.events import STREAM, Event, Fault
from cepaas.engine.eventtime.domain import Waiting
from cepaas.engine.eventtime.driver import Driver
from cepaas.engine.program import Program
from cepaas.engine.routing import SHARED, domain_of
from cepaas.engine.snapshots import EventReader, EventWriter
from cepaas.language.plan import App

_FIELDS = ("lag_ms", "expires_ms", "floor_ms", "latest_ms", "has_readings", "device", "backfill_until_ms")
_EVENTS = Waiting._fields.index("events")


def dump(driver: Driver, events: EventWriter) -> dict[str, Any]:
    domains = [
        {name: getattr(domain, name) for name in ("partition", "key", *_FIELDS)}
        | {
            "fired": list(domain.fired.items()),
            "waiting": [[*each[:_EVENTS], events.many(each.events), each.backfill] for each in domain.waiting],
        }
        for domain in driver.domains
    ]
    return {"grace_ms": driver.grace_ms, "arrivals": driver.arrivals, "domains": domains}


def erase(snapshot: dict[str, Any], erased: Callable[[Event], bool], keys_in_use: Container[Any]) -> None:
    """Drop the erased readings that wait, and the domains that only their device kept: a key may name a person."""
    raw, domains = snapshot["raw_events"], snapshot["event_time"]["domains"]
    for domain in domains:
        waiting = domain["waiting"]
        waiting[:] = [each for each in waiting if each[_EVENTS][0] < 0 or not erased(raw[each[_EVENTS][0]])]
        if erased((None, None, (domain["device"], None, None))):
            domain["device"] = None
            domain["erased"] = not waiting and domain["partition"] != SHARED and domain["key"] not in keys_in_use
    gone = {(domain["partition"], domain["key"]) for domain in domains if domain.get("erased")}
    domains[:] = [domain for domain in domains if (domain["partition"], domain["key"]) not in gone]
    kept = {domain["key"] for domain in domains}
    snapshot["timers"] = [timer for timer in snapshot["timers"] if timer[3] in kept]


def successors(old: App, new: App, carried: Mapping[int, int]) -> dict[int, int]:
    """For each partition that keeps its clocks, its number in the old app. Editing its queries does not stop them."""
    by_keys = {query.partition: domain_of(query) for query in old.queries}
    found = {domain_of(query): by_keys[query.partition] for query in new.queries if query.partition in by_keys}
    return found | {domain_of(new.queries[number]): domain_of(old.queries[was]) for number, was in carried.items()}


def load(
    saved: dict[str, Any],
    driver: Driver | None,
    program: Program,
    events: EventReader,
    partitions: Mapping[int, int],
    carried: Mapping[int, int],
) -> None:
    """Call once the carried queries' states are loaded, and before their timers are."""
    lost = {each[2] for domain in saved["domains"] for each in domain["waiting"]}
    if driver:
        driver.grace_ms, driver.arrivals = saved["grace_ms"], saved["arrivals"]
        numbers = {was: number for number, was in carried.items()}
        for domain in driver.domains:  # creating an instance to load it into may have set some
            driver.domains.drop_timers(domain, carried)
        for partition, was in partitions.items():
            for fields in (each for each in saved["domains"] if each["partition"] == was):
                domain = driver.domains.get(partition, fields["key"], driver.log_ms)
                for name in _FIELDS:
                    setattr(domain, name, fields[name])
                domain.fired = {numbers[query]: at_ms for query, at_ms in fields["fired"] if query in numbers}
                for at_ms, own_ms, number, chunk, backfill in sorted(fields["waiting"]):
                    first = events.one(chunk[0])
                    if first and partition in program.entries.get(first[STREAM], ()):
                        domain.waiting.append(Waiting(at_ms, own_ms, number, events.many(chunk), backfill))
                        lost.discard(number)
                driver.domains.note_work(domain, driver.log_ms)
        for domain in driver.domains:
            driver.domains.index(domain, driver.log_ms)
    if lost:
        reason = "the new version changed their stream, their partition or the app's kind of time"
        program.faults.append(Fault(f"{len(lost):,} events that waited out the lateness were not evaluated: {reason}"))
