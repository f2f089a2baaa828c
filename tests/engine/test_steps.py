"""How many matches wait, and have expired, at each step."""

import os
from collections import Counter
from random import Random

import msgspec
import pytest

from cepaas.engine import Runtime
from cepaas.language import parse
from tests.conformance import by_stream, same
from tests.engine.driving import events_of, record_of
from tests.engine.generating import Apps, trace
from tests.engine.generating_sequences import SequenceApps, lone_pattern
from tests.engine.reference.app import Interpreter

APPS = int(os.environ.get("GENERATED_APPS", "60"))


def steps_of(runtime):
    [query] = runtime.report(fresh=True)
    return [(step.waiting, step.expired) for step in query.steps]


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("every a=A -> b=B -> c=C", [(0, 0), (1, 1), (0, 1)]),
        ("every a=A<2> -> b=B", [(1, 2), (0, 0)]),
        ("every a=A -> b=B<1:5> -> c=C", [(0, 0), (1, 1), (0, 1)]),
        ("every a=A -> b=B<2:> -> c=C", [(0, 0), (1, 2), (0, 0)]),
        ("every a=A -> b=B and c=C", [(0, 0), (1, 2)]),
        ("every a=A -> b=B[v == a.v / 0]", [(0, 0), (1, 2)]),
        ("every a=A, b=B, c=C", [(0, 0), (1, 1), (0, 1)]),
        ("every a=A, not B for 5 sec", [(0, 0), (1, 1)]),
    ],
)
def test_each_match_counts_once_at_the_step_that_it_lacks(steps, expected, eager):
    streams = "".join(f"define stream {name}(v int);" for name in "ABC")
    app = parse(f"{streams} from {steps} within 1 sec select a[0].v insert into Out;")
    readings = [("A", 0), ("B", 1), ("A", 2000), ("A", 4000)]
    runtime = Runtime(app, 0)
    for event in events_of(app, [{"stream": stream, "ts": ts, "data": {"v": 1}} for stream, ts in readings]):
        runtime.feed([event] if event[0] else [])
        if eager:
            runtime.held()
    assert steps_of(runtime) == expected


@pytest.mark.parametrize("apps", [Apps, SequenceApps])
def test_the_counts_agree_with_the_referee_whenever_sweeps_and_restores_come(apps):
    expiries = 0
    for seed in range(APPS):
        chance = Random(seed)
        source, records = lone_pattern(apps(chance)), trace(chance, chance.randint(10, 30))[:-1]
        app, where = parse(source), f"seed {seed}:\n{source}"
        runtime, outputs = Runtime(app, records[0]["ts"]), []
        for event in events_of(app, records):
            outputs += runtime.feed([event]) if event[0] else runtime.advance(event[1])
            if chance.random() < 0.1:
                runtime.held()
            if chance.random() < 0.03:
                runtime = Runtime.restore(app, msgspec.msgpack.decode(msgspec.msgpack.encode(runtime.snapshot())))

        referee, waiting, expired = Interpreter(app, records[0]["ts"]), Counter(), Counter()
        got = [record_of(runtime, output) for output in outputs]
        assert same(by_stream(got), by_stream(referee.run(records))), where
        for instance in referee.instances.values():
            instance.matcher.expire(records[-1]["ts"])
            waiting.update(instance.matcher.lacking())
            expired.update(instance.matcher.expired)
        steps = range(len(app.queries[0].source.steps))
        assert steps_of(runtime) == [(waiting[step], expired[step]) for step in steps], where
        expiries += expired.total()
    assert expiries > APPS / 8
