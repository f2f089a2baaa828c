import random

import pytest

import cepaas
from cepaas.language import parse
from tests.engine.driving import drive

HEAD = "define stream S(k string, v int, at long);"
WINDOWS = [
    "timeLength(2 sec, 3)",
    "externalTime(at, 2 sec)",
    "externalTimeBatch(at, 2 sec, 0)",
    "batch()",
    "length(0)",
    "session(1 sec, k, 500)",
    "sort(3, k, 'desc', v)",
    "cron('*/2 * * * * ?')",
    "hopping(3 sec, 1 sec)",
]
USES = [
    "from S#window.{} select k, max(v) as top group by k insert into Out;",
    "partition with (k of S) begin from S#window.{} select sum(v) as n insert all events into Out; end;",
    "from S#window.{} as a join S#window.length(2) as b on a.k == b.k select a.v insert all events into Out;",
    "define window W(k string, v int, at long) {}; from S insert into W; from W select sum(v) as n insert into Out;",
]


def records(times):
    return [{"stream": "S", "ts": ts, "data": {"k": "ab"[ts % 2], "v": ts % 7, "at": ts}} for ts in times]


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("window", WINDOWS)
def test_batching_sweeps_and_snapshots_change_nothing(window, use):
    app = parse(HEAD + use.format(window))
    events = records(sorted(random.Random(1).sample(range(20_000), 30)))
    whole = drive(app, events)
    assert whole
    assert drive(app, events, random.Random(2)) == whole


@pytest.mark.parametrize(("window", "counts"), [("hopping(2 sec, 1 sec)", [2, 3, 1]), ("cron('*/2 * * * * ?')", [3])])
def test_timed_batches(window, counts):
    app = f"{HEAD} from S#window.{window} select count() as n insert into Out;"
    assert [row["data"]["n"] for row in cepaas.replay(app, records([100, 900, 1000, 9100]))] == counts


def test_latency_keeps_an_ended_session_without_extending_it():
    app = f"{HEAD} from S#window.session(1 sec, k, 500) select count() as n insert into Out;"
    assert [row["data"]["n"] for row in cepaas.replay(app, records([0, 1200, 1600]))] == [1, 2, 2]


def test_too_many_hops_are_refused():
    with pytest.raises(cepaas.QueryError, match="1,000 hops"):
        parse(f"{HEAD} from S#window.hopping(1001 sec, 1 sec) insert into Out;")


@pytest.mark.parametrize("window", ["length(0)", "lengthBatch(0)"])
def test_a_length_of_zero_keeps_nothing(window):
    app = f"{HEAD} from S#window.{window} select v, count() as n insert into Out;"
    assert [row["data"] for row in cepaas.replay(app, records([1, 2]))] == [{"v": 1, "n": 1}, {"v": 2, "n": 1}]
