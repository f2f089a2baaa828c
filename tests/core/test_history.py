import asyncio
import base64

import pytest

from cepaas.core import housekeeping, limits
from cepaas.store import history
from tests.core.harness import problem


def add_events(ward, numbers, app="a", stream="S"):
    events = [history.ComplexEvent(str(n), ward.id, app, stream, n, b'{"id":%d}' % n) for n in numbers]
    history.append(ward.core.database, events)


def add_letters(ward, payloads):
    letters = [history.DeadLetter(str(n), ward.id, n, "gw-1", "HR", None, "no", p) for n, p in enumerate(payloads)]
    history.append(ward.core.database, [], letters)


def ids(items):
    return [item["id"] for item in items]


def test_events_are_filtered_within_their_tenant(ward, other_ward):
    add_events(ward, [1], "a", "S")
    add_events(other_ward, [1, 9], "a", "S")
    add_events(ward, [2], "a", "T")
    add_events(ward, [3], "b", "S")
    assert ids(ward.items("/events", app="", stream="", cursor="")) == [1, 2, 3]
    assert ids(ward.items("/events", app="a", limit=1)) == [1, 2]
    assert ids(ward.items("/events", stream="S")) == [1, 3]
    assert ids(ward.items("/events", app="b", stream="S")) == [3]
    assert ward.items("/events", app="' OR 1=1 --") == []


def test_an_event_goes_out_byte_for_byte(core, ward):
    document = b'{"data":{"serial":9007199254740993,"ratio":1.50}}'
    history.append(core.database, [history.ComplexEvent("1", ward.id, "a", "S", 0, document)])
    assert ward.call("GET", "/events").content == b'{"items":[%b],"next":null}' % document


@pytest.mark.parametrize(("limit", "sizes"), [(600, [600, 600]), (1000, [1000, 200]), (10**30, [1000, 200])])
def test_pages_cover_the_list_with_no_empty_one_at_the_end(ward, limit, sizes):
    add_events(ward, range(1200))
    pages = list(ward.pages("/events", limit=limit))
    assert [len(page) for page in pages] == sizes
    assert ids(pages[0] + pages[1]) == list(range(1200))


@pytest.mark.parametrize("query", ["limit=0", "limit=many", "cursor=-1", "cursor=1", "cursor=" + "9" * 19])
def test_bad_paging_is_explained(ward, query):
    assert query.partition("=")[0] in problem(ward.call("GET", f"/events?{query}"), 422)["detail"]


def test_large_items_end_a_page_early(ward, monkeypatch):
    monkeypatch.setattr(limits, "PAGE_BYTES_MAX", 1000)
    add_letters(ward, [b"x" * 2000, b"x" * 600, b"x" * 600, b"x"])
    assert [ids(page) for page in ward.pages("/dead-letters")] == [["0"], ["1", "2"], ["3"]]


def test_a_dead_letters_payload_can_be_had_back_exactly(ward, other_ward):
    add_letters(ward, ["37°".encode(), b"37\xb0"])
    text, binary = ward.items("/dead-letters")
    assert (text["payload"], text["payload_encoding"], text["device"], text["reason"]) == ("37°", "utf-8", "gw-1", "no")
    assert (base64.b64decode(binary["payload"]), binary["payload_encoding"]) == (b"37\xb0", "base64")
    assert other_ward.items("/dead-letters") == []


def test_only_a_tenants_newest_dead_letters_are_kept(core, ward, other_ward, monkeypatch):
    add_letters(other_ward, [b""] * 2)
    add_letters(ward, [b""] * 2500)  # more than one delete's worth
    monkeypatch.setattr(limits, "DEAD_LETTERS_PER_TENANT_MAX", 2)
    asyncio.run(housekeeping.prune(core.database))
    assert ids(ward.items("/dead-letters")) == ["2498", "2499"]
    assert ids(other_ward.items("/dead-letters")) == ["0", "1"]
