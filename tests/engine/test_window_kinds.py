import random
import statistics

import pytest

import cepaas
from cepaas.engine import Runtime
from cepaas.language import parse
from tests.engine.driving import drive, events_of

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
    "externalTimeBatch(at, 2 sec, 0, 500, true)",
    "expression('sum(v) < 9')",
    "expressionBatch('count() <= 3', v > 3)",
    "frequent(1, k)",
    "lossyFrequent(0.3, 0.2, v)",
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


@pytest.mark.parametrize(
    ("window", "message"),
    [
        ("expression(k)", "needs a constant text"),
        ("expression('count() <=')", "of the expression"),
        ("expression('first.vv > 1')", 'character 7 of the expression: .* no attribute "vv"'),
        ("expression('sum(v)')", "of the expression"),
        ("expression('maxForever(v) < 3')", "use min or max"),
        ("expressionBatch('count() < 3', 1)", "true, false or a condition"),
        ("frequent(2, 'k')", "without quotes"),
        ("lossyFrequent(2.0)", "from 0 to 1"),
        ("lossyFrequent(0.1, 0.0)", "at least 1 in"),
        ("externalTimeBatch(at + 1, 1 sec, 0, 0, true)", "only an attribute"),
    ],
)
def test_bad_arguments_are_explained(window, message):
    with pytest.raises(cepaas.QueryError, match=message):
        parse(f"{HEAD} from S#window.{window} insert into Out;")


@pytest.mark.parametrize("window", ["length(3)", "time(3)", "sort(2, at, 'desc')", "expression('count() <= 3')"])
@pytest.mark.parametrize("spike", [1e15, -1e300, 5e-324])
def test_a_spike_leaves_no_residue(window, spike):
    select = "select sum(x) as total, avg(x) as mean, stdDev(x) as spread"
    app = f"define stream S(x double, at long); from S#window.{window} {select} insert into Out;"

    def last_output(values):
        readings = [{"stream": "S", "ts": ts, "data": {"x": x, "at": ts}} for ts, x in enumerate(values)]
        return cepaas.replay(app, readings)[-1]["data"]

    calm = [0.1, 36.6, 0.3]
    assert last_output([0.7, spike, *calm]) == last_output(calm)
    assert last_output(calm)["spread"] == pytest.approx(statistics.pstdev(calm), rel=1e-15)


@pytest.mark.parametrize("window", ["time(1 sec)", "session(1 sec, k)", "hopping(2 sec, 1 sec)", "timeBatch(1 sec, 0)"])
def test_idle_groups_are_freed(window):
    app = parse(f"{HEAD} from S#window.{window} select max(v) as top group by k having k == 'a' insert into Out;")
    runtime = Runtime(app, 0)
    runtime.feed(events_of(app, records(range(50))))
    assert runtime.held()
    runtime.advance(10_000)
    assert runtime.held() == 0


def test_a_frequent_key_does_not_pile_up_its_rows():
    app = parse(f"{HEAD} from S#window.frequent(2, k) select count() as n, max(v) as top insert into Out;")
    runtime = Runtime(app, 0)
    outputs = runtime.feed(events_of(app, records(range(500))))
    assert runtime.data(outputs[-1]) == {"n": 500, "top": 6}
    assert runtime.held() < 30


def test_the_evidence_of_a_replaced_time_is_the_reading_as_it_came():
    app = parse(f"{HEAD} from S#window.externalTimeBatch(at, 1 sec, 0, 0, true) select at insert into Out;")
    [output] = drive(app, records([300, 1200]))
    assert (output["data"]["at"], [cause["data"]["at"] for cause in output["evidence"]]) == (1000, [300])
