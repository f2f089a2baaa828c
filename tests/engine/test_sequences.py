import os
from random import Random

import pytest

from cepaas.language import QueryError, parse
from tests.conformance import by_stream, same
from tests.engine.driving import drive
from tests.engine.generating import trace
from tests.engine.generating_sequences import SequenceApps
from tests.engine.reference import interpret

APPS = int(os.environ.get("GENERATED_APPS", "50"))
STREAMS = "define stream A(id int, v int); define stream B(id int, v int);"


def test_generated_sequences_agree_with_the_referee_however_they_are_interrupted():
    fired = 0
    for seed in range(APPS):
        chance = Random(seed)
        source, records = SequenceApps(chance).app(), trace(chance)
        app, where = parse(source), f"seed {seed}:\n{source}"
        got, want = drive(app, records), interpret(app, records)
        assert same(by_stream(got), by_stream(want)), where
        for output, expected in zip(got, want, strict=True):
            causes = {(cause["stream"], cause["data"]["id"]) for cause in output["evidence"]}
            assert output["cut"] or causes == expected["causes"], where
        assert drive(app, records, chance) == got, where
        fired += bool(got)
    assert fired > APPS / 3


def test_evidence_is_the_unbroken_run():
    app = parse(f"{STREAMS} from every a=A[v > 0]+, b=B select b.id insert into Out;")
    readings = [("A", 1), ("A", 0), ("A", 1), ("A", 2), ("B", 0)]
    records = [{"stream": stream, "ts": ts, "data": {"id": ts, "v": v}} for ts, (stream, v) in enumerate(readings)]
    [output] = drive(app, records)
    assert [cause["ts"] for cause in output["evidence"]] == [2, 3, 4]


def test_a_match_takes_the_place_of_an_older_one_that_has_run_out_of_time():
    app = parse(f"{STREAMS} from every a=A*, b=A[v > 0]*, c=B within 1 sec select a[0].id insert into Out;")
    readings = [("A", 0, 0), ("A", 600, 1), ("A", 900, 1), ("B", 1_200, 0)]
    records = [{"stream": stream, "ts": ts, "data": {"id": ts, "v": v}} for stream, ts, v in readings]
    assert [output["data"] for output in drive(app, records)] == [{"id": 600}]


def test_a_sequence_with_a_clock_of_its_own_starts_again_after_its_idle_state_was_swept():
    app = parse(f"""@app:eventTime(lateness='0', backfill='1 sec') {STREAMS}
    from B#window.length(0) insert expired events into Derived;
    from every a=A<:2>, d=Derived within 1 sec select a[0].id as a, d.id as d insert into Out;""")
    readings = [("A", 0), ("A", 86_400_000), ("B", 86_400_001)]
    records = [{"stream": stream, "ts": ts, "data": {"id": ts, "v": 0}} for stream, ts in readings]
    assert [output["data"] for output in drive(app, records)][1:] == [{"a": 86_400_000, "d": 86_400_001}]


@pytest.mark.parametrize(
    ("steps", "message"),
    [("a=A, every b=B", "first step alone"), ("a=A, (b=B -> c=A)", "join all"), ("a=A*, not B for 1 sec", "no event")],
)
def test_refusals(steps, message):
    with pytest.raises(QueryError, match=message):
        parse(f"{STREAMS} from {steps} select a.id insert into Out;")
