"""Tables, and the queries that read no stream of their own: triggers and fault streams."""

import random
from datetime import UTC, datetime

import pytest

from cepaas.engine import Runtime
from cepaas.language import parse
from tests.conformance import by_stream, same
from tests.engine.driving import drive, events_of
from tests.engine.reference import interpret

LIMITS = """
define stream Limit (patient string, high int);
define stream Pulse (patient string, bpm int);
@primaryKey('patient') define table Limits (patient string, high int);
from Limit update or insert into Limits on Limits.patient == patient;
from Pulse as p join Limits as l on p.patient == l.patient and p.bpm > l.high
select p.patient, l.high insert into Alarm;
"""


def limit(ts, patient, high):
    return {"stream": "Limit", "ts": ts, "data": {"patient": patient, "high": high}}


def pulse(ts, patient, bpm):
    return {"stream": "Pulse", "ts": ts, "data": {"patient": patient, "bpm": bpm}}


def outputs_of(source, records):
    app = parse(source)
    outputs = drive(app, records)
    assert all(drive(app, records, random.Random(seed)) == outputs for seed in range(5))
    return outputs


def test_an_alarm_cites_the_reading_and_the_threshold_in_force():
    records = [
        limit(1, "ann", 100),
        limit(2, "bob", 90),
        limit(3, "ann", 120),
        pulse(4, "ann", 110),
        pulse(5, "ann", 130),
    ]
    [alarm] = outputs_of(LIMITS, records)
    assert alarm["evidence"] == [records[2], records[4]]


def test_a_table_survives_a_version_that_reads_it_differently():
    old, new = parse(LIMITS), parse(LIMITS.replace("p.patient == l.patient and p.bpm > l.high", "p.bpm == l.high"))
    runtime = Runtime(old, 0)
    runtime.feed(events_of(old, [limit(1, "ann", 100)]))
    runtime = runtime.upgraded(new, 2)
    [alarm] = runtime.feed(events_of(new, [pulse(3, "bob", 100)]))
    assert runtime.data(alarm) == {"patient": "bob", "high": 100}


INSERTS = LIMITS.replace("update or insert into Limits on Limits.patient == patient", "insert into Limits")


def test_a_duplicate_key_is_reported_and_the_first_row_stands():
    app = parse(INSERTS)
    runtime = Runtime(app, 0)
    [alarm] = runtime.feed(events_of(app, [limit(1, "ann", 100), limit(2, "ann", 50), pulse(3, "ann", 130)]))
    assert runtime.data(alarm)["high"] == 100
    assert runtime.take_faults() == [('table "Limits" already has a row with this primary key', None)]


def test_a_fault_stream_gets_the_event_that_failed():
    source = INSERTS.replace("define stream Limit ", "@OnError(action='STREAM') define stream Limit ")
    records = [limit(1, "ann", 100), limit(2, "ann", 50), limit(3, "bob", 70)]
    [fault] = outputs_of(source + "from !Limit select patient, high insert into Refused;", records)
    assert (fault["stream"], fault["data"], fault["evidence"]) == ("Refused", records[1]["data"], [records[1]])


def test_a_row_that_was_inserted_later_is_not_subtracted_from_aggregates():
    source = INSERTS + "from Pulse#window.length(1) join Limits select sum(high) as total insert into Out;"
    records = [limit(1, "ann", 100), pulse(2, "ann", 0), limit(3, "bob", 90), pulse(4, "ann", 0)]
    assert [output["data"]["total"] for output in outputs_of(source, records)] == [100, 190]


def test_a_pair_leaves_the_aggregates_though_its_row_of_the_table_has_changed():
    source = LIMITS + "from Pulse#window.length(1) join Limits select sum(high) as total insert into Out;"
    records = [record for high in (100, 110, 120) for record in (limit(high, "ann", high), pulse(high, "ann", 0))]
    assert [output["data"]["total"] for output in outputs_of(source, records)] == [100, 110, 120]


@pytest.mark.parametrize("partition", ["{}", "partition with (patient of Pulse) begin {} end;"])
@pytest.mark.parametrize("counting", ["[{}] select count()", " select sum(ifThenElse({}, 1, 0))"])
def test_a_row_leaves_an_aggregate_as_it_entered_though_the_table_has_changed(partition, counting):
    counting = counting.format("(Limits.high < bpm) in Limits")
    source = LIMITS + partition.format(f"from Pulse#window.length(2){counting} as n insert into Out;")
    records = [limit(1, "bob", 100), pulse(2, "ann", 110), limit(3, "bob", 150)]
    records += [pulse(ts, "ann", 160) for ts in (4, 5, 6)]
    outputs = outputs_of(source, records)
    assert [(output["stream"], output["data"]["n"]) for output in outputs] == [("Out", n) for n in (1, 2, 2, 2)]
    assert outputs[-1]["evidence"] == records[-2:]


def test_a_table_may_be_defined_again_and_set_to_a_narrower_number():
    table = "define table Last (patient string, bpm double);"
    source = f"""{LIMITS} {table} {table}
        from Limit select patient, 0.5 as bpm insert into Last;
        from Pulse update Last set Last.bpm = bpm on Last.patient == patient;
        from Pulse join Last select Last.bpm limit 1L insert into Out;"""
    [output] = outputs_of(source, [limit(1, "ann", 100), pulse(2, "ann", 70)])
    assert same(output["data"], {"bpm": 70.0})


def test_rows_that_move_to_another_key_of_an_index_stay_in_order():
    source = LIMITS + "from Pulse join Limits as l on l.high == bpm select l.patient insert into Out;"
    records = [limit(1, name, high) for high, name in enumerate("abc")] + [limit(2, name, 9) for name in "cab"]
    assert [output["data"]["patient"] for output in outputs_of(source, [*records, pulse(3, "", 9)])] == ["a", "b", "c"]


def test_a_named_window_that_partitions_share_is_freed():
    app = parse("""
        define stream Pulse (patient string, bpm int);
        define window Recent (patient string, bpm int) time(1 sec);
        from Pulse insert into Recent;
        partition with (patient of Recent, patient of Pulse) begin
            from Recent select patient, max(bpm) as top insert into Top;
            from Pulse as p join Recent[bpm > 4] as r on p.bpm == r.bpm select r.patient insert into Alike;
        end;""")
    runtime = Runtime(app, 0)
    assert (list(app.inputs), list(app.outputs)) == (["Pulse"], ["Top", "Alike"])
    assert len(runtime.feed(events_of(app, [pulse(n, str(n), n) for n in range(20)]))) == 35
    runtime.advance(5_000)
    assert runtime.held() == 0


def test_a_cron_trigger_follows_the_calendar():
    def ms(*date):
        return int(datetime(*date, tzinfo=UTC).timestamp() * 1000)

    source = "define trigger Monthly at '0 30 6 1 * ?'; from Monthly select triggered_time as t insert into Out;"
    outputs = outputs_of(source, [{"ts": ms(2024, 1, 15)}, {"ts": ms(2024, 2, 20)}, {"ts": ms(2024, 4, 1)}])
    times = [output["data"]["t"] for output in outputs if output["stream"] == "Out"]
    assert times == [ms(2024, 2, 1, 6, 30), ms(2024, 3, 1, 6, 30)]


def test_a_join_frees_the_state_of_idle_keys():
    app = parse("""
        define stream Limit (patient string, high int);
        define stream Pulse (patient string, bpm int);
        partition with (patient of Limit, patient of Pulse) begin
            from Limit#window.time(1 sec) as l join Pulse#window.time(1 sec) as p on l.patient == p.patient
            select p.patient, count() as pairs insert into Out;
        end;""")
    runtime = Runtime(app, 0)
    assert len(runtime.feed(events_of(app, [make(1, str(n), 1) for n in range(50) for make in (limit, pulse)]))) == 50
    assert runtime.held() >= 100
    runtime.advance(5_000)
    assert runtime.held() == 0


def test_a_thousand_indexed_rules_agree_with_the_reference_interpreter():
    chance = random.Random(0)
    forms = ("k == 'p{0}' and n > {1}", "k == 'p{0}' or k == 'p{1}'", "n == {1} and 'p{0}' == k", "n == {1}.0")
    conditions = [chance.choice(forms).format(chance.randrange(50), chance.randrange(50)) for _ in range(1_000)]
    rules = "".join(f"from A[{each}] select id, {n} as rule insert into Out;" for n, each in enumerate(conditions))
    app = parse(f"define stream A (id int, k string, n int); {rules}")
    readings = [{"id": n, "k": f"p{chance.randrange(55)}", "n": chance.choice((None, *range(55)))} for n in range(30)]
    records = [{"stream": "A", "ts": data["id"], "data": data} for data in readings]
    got = drive(app, records)
    assert len(got) > 100
    assert same(by_stream(got), by_stream(interpret(app, records)))


@pytest.mark.parametrize(
    "reader",
    [
        "from W select count() as n insert into Out;",
        "from Ask join W on Ask.k == W.k select W.k insert into Out;",
    ],
)
def test_a_row_with_a_nan_leaves_a_shared_named_window_after_a_restore(reader):
    app = parse(f"""define stream A (k int, x double); define stream Ask (k int);
    define window W (k int, ratio double) length(2); from A select k, x * x - x * x as ratio insert into W;
    partition with (k of W, k of Ask) begin {reader} end;""")
    records = [{"stream": "A" if ts % 2 else "Ask", "ts": ts, "data": {"k": 1, "x": 1e200}} for ts in range(60)]
    assert drive(app, records, random.Random(1)) == drive(app, records) != []
