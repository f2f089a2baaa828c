import os
import random

from cepaas.language import parse
from tests.conformance import by_stream, same
from tests.engine import generating
from tests.engine.driving import drive
from tests.engine.generating_joins import JoinApps
from tests.engine.reference import interpret

APPS = int(os.environ.get("GENERATED_APPS", "400")) // 12


def test_generated_joins_and_tables_agree_with_the_reference_interpreter():
    productive = 0
    for seed in range(APPS):
        chance = random.Random(seed)
        source, records = JoinApps(chance).app(), generating.trace(chance, length=45)
        app, where = parse(source), f"seed {seed}:\n{source}"
        got, want = drive(app, records), interpret(app, records)
        assert same(by_stream(got), by_stream(want)), where
        for output, expected in zip(got, want, strict=True):
            causes = {(cause["stream"], cause["data"]["id"]) for cause in output["evidence"]}
            assert causes <= expected["causes"] if output["cut"] else causes == expected["causes"], where
        assert drive(app, records, chance) == got, where
        productive += bool(got)
    assert productive > APPS / 2
