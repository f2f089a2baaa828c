import doctest
import math
import random
import tracemalloc
from types import MappingProxyType

import pytest

import cepaas
from cepaas import replaying

ECHO = "define stream A (v int, w double); from A select v, w insert into Out;"
COUNT = "define stream A (v int); from A#window.timeBatch(1 sec) select count() as n insert into Out;"


def record(ts, **data):
    return {"stream": "A", "ts": ts, "data": data}


def test_the_example_in_the_docstring():
    assert doctest.testmod(replaying) == (0, 2)


def test_readings_are_typed_as_payloads_are():
    records = [record(1, v=1, w=2), record(2, V="3", w=math.nan, extra=1), record(3), record(4, other=1)]
    outputs = cepaas.replay(ECHO, map(MappingProxyType, records))
    nulls = {"v": None, "w": None}
    assert repr([output["data"] for output in outputs]) == repr([{"v": 1, "w": 2.0}, {"v": 3, "w": None}, nulls, nulls])


def test_no_records_give_no_outputs_but_a_bad_app_still_raises():
    assert cepaas.replay(ECHO, []) == []
    with pytest.raises(cepaas.QueryError):
        cepaas.replay("from Nowhere select x insert", [])


@pytest.mark.parametrize("last", [{"ts": 2500}, {"stream": "Unread", "ts": 2500, "data": {"v": "?"}}])
def test_a_record_that_is_no_reading_moves_the_clock(last):
    assert cepaas.replay(COUNT, [record(1000, v=1)]) == []
    assert [output["data"] for output in cepaas.replay(COUNT, [record(1000, v=1), last])] == [{"n": 1}]


def test_the_clock_never_goes_back():
    outputs = cepaas.replay(ECHO, [record(5, v=1), record(3, v=2), {"ts": 9}, record(7.5, v=3)])
    assert [output["ts"] for output in outputs] == [5, 5, 9]


def test_a_reading_that_does_not_fit_is_set_aside_with_a_warning():
    with pytest.warns(cepaas.ReadingWarning, match='record 2 was set aside: field "v": 20.1') as caught:
        outputs = cepaas.replay(ECHO, [record(1, v=1), record(2, v=20.1, w=1.0), record(3, v=3)])
    assert [output["data"]["v"] for output in outputs] == [1, 3]
    assert caught[0].filename == __file__


def test_warnings_past_the_limit_are_counted():
    with pytest.warns(cepaas.ReadingWarning) as caught:
        cepaas.replay(ECHO, [record(1, v="x")] * (replaying.WARNINGS_MAX + 5))
    assert [str(warning.message) for warning in caught[replaying.WARNINGS_MAX :]] == ["5 more records were set aside"]


@pytest.mark.parametrize(
    ("malformed", "message"),
    [
        ("text", "is not a record"),
        (None, "is not a record"),
        ({"stream": "A", "data": {}}, 'no "ts"'),
        ({"ts": "2025-03-14"}, "milliseconds"),
        ({"ts": True}, "milliseconds"),
        (record(1741939200000000000), "milliseconds"),
        ({"ts": 1, "v": 1}, 'no "stream"'),
        ({"ts": 1, "stream": "A", "v": 1}, 'no "data"'),
        ({"ts": 1, "stream": "A", "data": [1]}, '"data" must be an object'),
        ({"ts": 1, "stream": ["A"], "data": {}}, '"stream" must be a name'),
    ],
)
def test_a_malformed_record_is_named(malformed, message):
    with pytest.raises(ValueError, match=f"record 2: .*{message}"):
        cepaas.replay(ECHO, [record(0, v=1), malformed])


def test_outputs_do_not_depend_on_the_size_of_a_batch(monkeypatch):
    chance = random.Random(4)
    times = sorted(chance.randrange(200) * 250 for _ in range(500))
    records = [record(ts, v=1) if chance.random() < 0.8 else {"ts": ts} for ts in times]
    expected = cepaas.replay(COUNT, records)
    assert len(expected) > 40
    for size in (1, 7):
        monkeypatch.setattr(replaying, "BATCH_EVENTS", size)
        assert cepaas.replay(COUNT, records) == expected


def test_records_are_not_kept():
    app = "define stream A (v int); from A[v == 7] select v insert into Out;"
    cepaas.replay(app, [record(0, v=0)])
    tracemalloc.start()
    try:
        outputs = cepaas.replay(app, (record(n, v=n) for n in range(60_000)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(outputs) == 1
    assert peak < 2_000_000
