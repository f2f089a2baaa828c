import os
import random

import pytest

from cepaas.language import parse
from tests.conformance import by_stream, same
from tests.engine import generating
from tests.engine.driving import drive
from tests.engine.generating_mixed import MixedApps
from tests.engine.reference import interpret

APPS = int(os.environ.get("GENERATED_APPS", "200"))


@pytest.mark.parametrize("share", range(4))
@pytest.mark.parametrize(("apps", "count"), [(generating.Apps, APPS), (MixedApps, APPS // 5)], ids=["plain", "mixed"])
def test_generated_apps_agree_with_the_reference_interpreter(apps, count, share):
    productive = 0
    for seed in range(share, count, 4):
        chance = random.Random(seed)
        source, records = apps(chance).app(), generating.trace(chance)
        app, where = parse(source), f"seed {seed}:\n{source}"
        got = drive(app, records)
        if len(got) > 1_000:  # `every` upon `every`: too many for the referee
            continue
        want = interpret(app, records)
        assert same(by_stream(got), by_stream(want)), where
        for output, expected in zip(got, want, strict=True):
            causes = {(cause["stream"], cause["data"]["id"]) for cause in output["evidence"]}
            assert causes <= expected["causes"] if output["cut"] else causes == expected["causes"], where
        assert drive(app, records, chance) == got, where
        productive += bool(got)
    assert productive > count / 8
