"""History from either end, by pages that each look through only so much."""

import json
import random

from cepaas.core.history import service as events_service
from cepaas.core.readings import service as readings_service
from cepaas.store import history
from tests.core.harness import problem
from tests.core.test_stored_data import START_MS, store


def searches(chance, **choices):
    for _ in range(7):
        since, until = sorted(START_MS + chance.randint(-5, 65) for _ in range(2))
        wanted = {"since": since, "until": until} | {name: chance.choice(each) for name, each in choices.items()}
        yield {name: value for name, value in wanted.items() if chance.random() < 0.5}


def in_period(ts, wanted):
    return wanted.get("since", ts) <= ts < wanted.get("until", ts + 1)


def test_any_search_finds_each_event_once_from_either_end(ward, other_ward, monkeypatch):
    monkeypatch.setattr(events_service, "EVENTS_SEARCHED_MAX", 9)
    chance, events = random.Random(6), []
    for number in range(40):
        evidence = [{"device": device} for device in chance.sample(["a", "b", "c", None], chance.randrange(3))]
        event = {"id": str(number), "app": chance.choice("xy"), "stream": chance.choice("ST"), "evidence": evidence}
        events.append(event := event | {"ts": START_MS + number + chance.randrange(20)})
        for tenant in (ward.id, other_ward.id):
            row = (
                event["id"],
                tenant,
                event["app"],
                event["stream"],
                event["ts"],
                json.dumps(event, separators=(",", ":")).encode(),
                [each["device"] for each in evidence if each["device"]],
            )
            history.append(ward.core.database, [history.ComplexEvent(*row)])

    for wanted in searches(chance, device="abz", app="xy", stream="ST"):
        expected = [
            each
            for each in events
            if in_period(each["ts"], wanted)
            and all(wanted.get(name, each[name]) == each[name] for name in ("app", "stream"))
            if "device" not in wanted or {"device": wanted["device"]} in each["evidence"]
        ]
        assert ward.items("/events", limit=7, **wanted) == expected
        assert ward.items("/events", limit=7, order="newest", **wanted) == expected[::-1]
    assert list(ward.pages("/events", device="z")) == [[]] * 5
    assert len(ward.call("GET", "/events/export", params={"since": START_MS}).text.splitlines()) == 40


def test_any_search_finds_each_reading_once_from_either_end(ward, other_ward, monkeypatch):
    monkeypatch.setattr(readings_service, "BATCHES_SEARCHED_MAX", 4)
    monkeypatch.setattr(readings_service, "MESSAGES_SEARCHED_MAX", 7)
    chance, records = random.Random(6), []
    for offset in range(0, 54, 3):
        messages = []
        for ts in range(START_MS + offset, START_MS + offset + 3):
            device, stream = chance.choice("aaab"), chance.choice("ST")
            data = [{"n": len(records) + n} for n in range(chance.randint(1, 3))]
            messages.append((ts, device, stream, json.dumps(data).encode()))
            records += [{"stream": stream, "ts": ts, "data": each, "device": device} for each in data]
        store(ward, messages, offset)
        store(other_ward, messages, offset)

    for wanted in searches(chance, device="abz", stream="ST"):
        expected = [
            each
            for each in records
            if in_period(each["ts"], wanted)
            and all(wanted.get(name, each[name]) == each[name] for name in ("device", "stream"))
        ]
        assert ward.items("/readings", limit=25, **wanted) == expected
        assert ward.items("/readings", limit=25, order="newest", **wanted) == expected[::-1]
    assert list(ward.pages("/readings", device="z", order="newest")) == [[]] * 5


def test_any_list_can_start_from_its_newest_and_a_cursor_keeps_its_order(ward):
    for device in "abc":
        ward.enroll(device)
    assert [each["id"] for each in ward.items("/devices", order="newest", limit=2)] == ["c", "b", "a"]
    cursor = ward.call("GET", "/devices", params={"limit": 1}).json()["next"]
    refused = ward.call("GET", "/devices", params={"order": "newest", "cursor": cursor})
    assert "in this order" in problem(refused, 422)["detail"]
