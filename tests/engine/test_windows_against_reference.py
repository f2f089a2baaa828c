import os
import random

import pytest

from cepaas.language import parse
from tests.conformance import by_stream, same
from tests.engine import generating_windows
from tests.engine.driving import drive
from tests.engine.reference import interpret

APPS = int(os.environ.get("GENERATED_APPS", "200")) // 25  # of each kind
KINDS = ["", *generating_windows.Apps(random.Random(0)).arguments()]


@pytest.mark.parametrize("kind", KINDS)
def test_generated_windows_and_rates_agree_with_the_reference_interpreter(kind):
    productive = 0
    for seed in range(APPS):
        chance = random.Random(f"{kind} {seed}")
        source, records = generating_windows.Apps(chance).app(kind), generating_windows.trace(chance)
        app, where = parse(source), f"seed {seed}:\n{source}"
        got, want = drive(app, records), interpret(app, records)
        assert same(by_stream(got), by_stream(want)), where
        for output, expected in zip(*(_out(outputs) for outputs in (got, want)), strict=True):
            causes = {(cause["stream"], cause["data"]["id"]) for cause in output["evidence"]}
            assert causes <= expected["causes"] if output["cut"] else causes == expected["causes"], where
        assert drive(app, records, chance) == got, where
        productive += bool(_out(got))
    assert productive > APPS / 2


def _out(outputs):
    return [output for output in outputs if output["stream"] == "Out"]
