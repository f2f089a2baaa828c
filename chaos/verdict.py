"""Compares what one tenant's clients were told with what the server holds. It has no I/O."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import cepaas
from chaos import apps

Json = dict[str, Any]

SERVER_APP = "_server"  # its outage events follow from no reading


@dataclass(slots=True)
class Sending:
    stream: str
    data: Json
    acknowledged: bool = False
    posts: int = 0  # over HTTP. An MQTT client resends without saying so


@dataclass
class Account:
    sendings: list[Sending]
    readings: list[Json]  # the stored raw readings, in order, as records for `cepaas.replay`
    history: list[Json]
    delivered: list[Json]  # to the subscriber, repeats included
    dead_letters: list[Json]
    trusts_qos_2: bool


class Finding(NamedTuple):
    kind: Literal["lost", "doubled", "wrong"]
    what: str
    example: object


def judge(account: Account) -> list[Finding]:
    return [
        *_raw_readings(account),
        *_one_event_for_each_reading(account),
        *_replay(account),
        *_revisions(account),
        *_deliveries(account),
        *(Finding("wrong", "a dead letter", letter) for letter in account.dead_letters),
    ]


def _raw_readings(account: Account) -> Iterator[Finding]:
    stored = Counter(
        _text([each["device"], each["stream"], each["data"]])
        for each in account.readings
        if each["stream"] != apps.CLOSING
    )
    for sending in account.sendings:
        copies = stored.pop(_text([sending.data["sender"], sending.stream, sending.data]), 0)
        if sending.acknowledged and not copies:
            yield Finding("lost", "an acknowledged reading is not stored", sending.data)
        elif copies > _copies_max(sending, account):
            yield Finding("doubled", "a reading is stored more often than it was sent", sending.data)
    for reading in stored:
        yield Finding("wrong", "a stored reading was never sent", reading)


def _copies_max(sending: Sending, account: Account) -> float:
    if sending.stream == apps.DOSES and account.trusts_qos_2:
        return 1
    return sending.posts or math.inf


def _one_event_for_each_reading(account: Account) -> Iterator[Finding]:
    """Replay shares the server's engine, so it would repeat a mistake in `@unique`. Counting does not."""
    seen = Counter((event["data"]["sender"], event["data"]["seq"]) for event in _seen(account))
    for sending in account.sendings:
        count = seen[sending.data["sender"], sending.data["seq"]]
        if sending.acknowledged and not count:
            yield Finding("lost", "an acknowledged reading never reached the app", sending.data)
        elif count > 1:
            yield Finding("doubled", "a reading counted more than once", sending.data)


def _replay(account: Account) -> Iterator[Finding]:
    """Only the order within a stream is promised."""
    held = _by_stream(event for event in account.history if event["app"] != SERVER_APP)
    records = [*account.readings, *({"ts": last["ts"] + apps.CLOSING_MS} for last in account.readings[-1:])]
    sources = apps.sources(0, account.trusts_qos_2)
    due = _by_stream(output | {"app": app} for app in sources for output in cepaas.replay(sources[app], records))
    for name in sorted(due.keys() | held.keys()):
        wanted, found = Counter(due[name]), Counter(held[name])
        for event in (wanted - found).elements():
            yield Finding("lost", f"the history lacks an event of {name}", event)
        for event in (found - wanted).elements():
            if event in wanted:
                yield Finding("doubled", f"the history repeats an event of {name}", event)
            else:
                yield Finding("wrong", f"the history has an event of {name} that replay does not give", event)
        if wanted == found and due[name] != held[name]:
            first = next(pair for pair in zip(due[name], held[name], strict=True) if pair[0] != pair[1])
            yield Finding("wrong", f"{name} is out of order", first)


def _by_stream(events: Iterable[Json]) -> dict[str, list[str]]:
    """Replay runs one revision throughout, so that attribute is left to `_revisions`."""
    streams = defaultdict(list)
    for event in events:
        data = {name: value for name, value in event["data"].items() if name != "revision"}
        streams[f"{event['app']}/{event['stream']}"].append(_text({"ts": event["ts"], "data": data}))
    return streams


def _revisions(account: Account) -> Iterator[Finding]:
    seen = _seen(account)
    for event in seen:
        if event["data"]["revision"] < event["data"]["after"]:
            yield Finding("wrong", "a reading met an older app than had been acknowledged", event)
    for earlier, later in pairwise(seen):
        if later["data"]["revision"] < earlier["data"]["revision"]:
            yield Finding("wrong", "a replaced app ran again", later)


def _deliveries(account: Account) -> Iterator[Finding]:
    held: dict[str, Json] = {}
    for event in account.history:
        if held.setdefault(event["id"], event) is not event:
            yield Finding("doubled", "the history has an id twice", event)
    for event in account.delivered:
        if event["id"] not in held:
            yield Finding("wrong", "the subscriber got an id that is not in the history", event)
        elif event != held[event["id"]]:
            yield Finding("wrong", "the subscriber got other content under an id", [event, held[event["id"]]])
    delivered = {event["id"] for event in account.delivered}
    for event in held.values():
        if event["id"] not in delivered:
            yield Finding("lost", "the subscriber never got an event", event)


def _seen(account: Account) -> list[Json]:
    return [event for event in account.history if event["stream"] == apps.SEEN]


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True)
