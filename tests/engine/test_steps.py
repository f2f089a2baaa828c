import pytest

from cepaas.engine import Runtime
from cepaas.language import parse
from tests.engine.driving import events_of


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("every a=A -> b=B -> c=C", [(0, 0), (1, 1), (0, 1)]),
        ("every a=A -> b=B<1:5> -> c=C", [(0, 0), (1, 1), (0, 1)]),
        ("every a=A -> b=B<2:> -> c=C", [(0, 0), (1, 2), (0, 0)]),
        ("every a=A -> b=B and c=C", [(0, 0), (1, 2)]),
        ("every a=A, b=B, c=C", [(0, 0), (1, 1), (0, 1)]),
    ],
)
def test_each_match_counts_once_at_the_step_that_it_lacks(steps, expected, eager):
    streams = "".join(f"define stream {name}(v int);" for name in "ABC")
    app = parse(f"{streams} from {steps} within 1 sec select a.v insert into Out;")
    trace = [("A", 0), ("B", 1), ("A", 2000), ("A", 4000)]
    runtime = Runtime(app, 0)
    for event in events_of(app, [{"stream": stream, "ts": ts, "data": {"v": 1}} for stream, ts in trace]):
        runtime.feed([event])
        if eager:
            runtime.held()
    runtime.held()
    [instances] = runtime._program.instances
    assert instances.parts["pattern"].steps(instances.states.values()) == expected
