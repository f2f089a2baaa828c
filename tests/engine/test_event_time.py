import json
from random import Random

import pytest

import cepaas
from cepaas.engine import Runtime
from cepaas.formats.records import ReadingWarning
from cepaas.language import parse
from cepaas.pipeline import Pipeline
from cepaas.queue import Batch, Deploy, Message
from tests.engine.driving import drive, events_of

T, HOUR = 1_741_593_600_000, 3_600_000
HEAD = "@app:eventTime(lateness='5 sec') @time('taken') define stream V (p string, taken long, hr int);"
COPY = "from V select p, hr insert into Out;"
RISE = "from every a=V[hr > 100] -> b=V[hr > 150] within 10 sec select a.p, b.hr insert into Out;"
QUIET = "from every a=V -> not V for 20 sec select a.p, a.hr insert into Out;"
BATCH = "from V#window.timeBatch(7 sec) select p, max(hr) as hr insert into Out;"
SLIDE = "from V#window.time(9 sec) select p, max(hr) as hr insert into Out;"


def keyed(query):
    return f"partition with (p of V) begin {query} end;"


def reading(arrived, taken, hr=160, p="a"):
    taken = T + taken if type(taken) is int and taken < T // 1000 // 2 else taken
    return {"stream": "V", "ts": T + arrived, "device": p, "data": {"p": p, "taken": taken, "hr": hr}}


def run(queries, *records):
    outputs = cepaas.replay(HEAD + queries, [*records, {"ts": records[-1]["ts"] + 60_000}])
    return [(each["ts"] - T, *each["data"].values(), *(["backfill"] * ("backfill" in each))) for each in outputs]


@pytest.mark.parametrize("taken", [T // 1000, T / 1000, T, T * 1000, T * 10**6, "2025-03-10T09:00:00+01:00"])
def test_every_spelling_is_the_same_instant(taken):
    assert run(COPY, reading(100, taken)) == [(0, "a", 160)]


def test_readings_are_put_in_order():
    assert run(RISE, reading(2000, 2000), reading(2100, 1000, 120)) == [(2000, "a", 160)]


@pytest.mark.parametrize(
    ("taken", "reason"), [(T + 9000 * HOUR, "future"), (-25 * HOUR, "backfill"), (-9000, "late"), (None, "no time")]
)
def test_a_bad_time_is_set_aside_and_moves_no_clock(taken, reason):
    with pytest.warns(ReadingWarning, match=reason):
        assert run(RISE, reading(0, 0, 120), reading(1, taken), reading(900, 900)) == [(900, "a", 160)]


def test_a_backlog_runs_in_its_own_time_beside_live_data():
    records = [reading(0, 0, 120), reading(1, -HOUR, 120, "b"), reading(2, 50 - HOUR, p="b"), reading(90, 90)]
    assert sorted(run(keyed(RISE) + "from Out select * insert into All;", *records)) == (
        [(50 - HOUR, "b", 160)] * 2 + [(90, "a", 160)] * 2
    )


def test_a_backlog_after_silence_restarts_its_key():
    outputs = run(keyed(QUIET), reading(0, 0, 1), reading(HOUR, 1000, 2), reading(HOUR, HOUR, 3))
    assert outputs == [(20_000, "a", 1), (21_000, "a", 2, "backfill"), (HOUR + 20_000, "a", 3)]


def test_idle_keys_are_freed():
    app = parse(HEAD + keyed(RISE))
    runtime = Runtime(app, T)
    runtime.feed(events_of(app, [reading(0, 0, 120, str(key)) for key in range(200)]))
    runtime.advance(T + 25 * HOUR)
    assert runtime.held() == 0


def test_waiting_readings_survive_an_edit_but_not_erasure():
    app = parse(HEAD + keyed(RISE))
    runtime = Runtime(app, T)
    runtime.feed(events_of(app, [reading(0, 0), reading(0, 0, p="b")]))
    runtime = runtime.upgraded(parse(HEAD + keyed(COPY)), T).without(lambda e: e[2][0] == "b", lambda e: e)
    assert [output[3] for output in runtime.advance(T + 5000)] == ["a"]


def test_the_server_stores_late_readings_and_marks_backfill():
    records = [reading(0, 0), reading(1, -9000), reading(HOUR, 1000)]
    log = [Message(each["ts"] * 1000, "gw", "V", json.dumps(each["data"]).encode()) for each in records]
    batch = Batch(0, 0, [Deploy(1, T * 1000, "app", 1, "siddhi", HEAD + COPY), *log])
    pipeline = Pipeline("ward", lambda: 0)
    first, letter, second = [*pipeline.apply(batch, 0), *pipeline.advance((T + 2 * HOUR) * 1000)]
    assert ("late" in letter.reason, letter.device) == (True, "gw")
    assert [json.loads(each.json(0)).get("backfill") for each in (first, second)] == [None, True]


@pytest.mark.parametrize("query", [RISE, QUIET, BATCH, SLIDE])
@pytest.mark.parametrize("scope", [keyed, str])
def test_batching_ticks_and_snapshots_change_nothing(query, scope):
    app = parse(HEAD + scope(query) + "from Out#window.time(5 sec) select count() as n insert into N;")
    for seed in range(4):
        random, records, now = Random(seed), [], 0
        for _ in range(40):
            now += random.choice([0, 500, 2000, 30_000])
            delay = random.choice([0, 0, 3000, 20_000])
            records.append(reading(now, now - delay, random.choice([90, 120, 160]), random.choice("ab")))
        assert drive(app, records, random) == drive(app, records)
