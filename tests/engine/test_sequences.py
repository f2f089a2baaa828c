from random import Random

import pytest

from cepaas.language import QueryError, parse
from tests.engine.driving import drive

STREAMS = "define stream A(id int, v int); define stream B(id int, v int);"


def generated(random):
    steps, selected = [], []

    def capture(suffix=""):
        name = f"e{len(selected)}"
        condition = random.choice(["", "", "[v > 0]", "[v < 2]", "[v >= e0[0].v]" if steps else ""])
        selected.extend([f"{name}[0].id as {name}, {name}[last].id as {name}z" if suffix else f"{name}.id as {name}"])
        return f"{name}={random.choice('AAB')}{condition}{suffix}"

    for left in reversed(range(random.randint(2, 4))):
        if random.random() < 0.15:
            steps.append(f"{capture()} {random.choice(['and', 'or'])} {capture()}")
        else:
            steps.append(
                capture(random.choice(["", "", "", "+", "*", "?", "<1:2>", "<2:3>"] if left else ["", "", "+"]))
            )
    every, within = random.choice(["every ", "every ", "every ", ""]), random.choice(["", " within 3 sec"])
    text = f"{STREAMS} from {every}{', '.join(steps)}{within} select {', '.join(selected)} insert into Out;"
    ts, records = 0, []
    for number in range(30):
        ts += random.choice([500, 1000, 2000])
        records.append({"stream": random.choice("AAB"), "ts": ts, "data": {"id": number, "v": random.randrange(3)}})
    return text, records


def test_batches_sweeps_and_snapshots_change_nothing():
    fired = 0
    for seed in range(60):
        text, records = generated(Random(seed))
        app = parse(text)
        calm = drive(app, records)
        assert drive(app, records, Random(seed)) == calm, text
        fired += bool(calm)
    assert fired > 20


def test_evidence_is_the_unbroken_run():
    app = parse(f"{STREAMS} from every a=A[v > 0]+, b=B select b.id insert into Out;")
    trace = [("A", 1), ("A", 0), ("A", 1), ("A", 2), ("B", 0)]
    records = [{"stream": stream, "ts": ts, "data": {"id": ts, "v": v}} for ts, (stream, v) in enumerate(trace)]
    [output] = drive(app, records)
    assert [cause["ts"] for cause in output["evidence"]] == [2, 3, 4]


@pytest.mark.parametrize(
    ("steps", "message"),
    [("a=A, every b=B", "first step alone"), ("a=A, (b=B -> c=A)", "join all"), ("a=A, not B for 1 sec", '"not" in')],
)
def test_refusals(steps, message):
    with pytest.raises(QueryError, match=message):
        parse(f"{STREAMS} from {steps} select a.id insert into Out;")
