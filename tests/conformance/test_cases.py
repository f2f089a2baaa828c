import random

import pytest

import cepaas
from cepaas.language import parse
from tests.conformance import CASES, by_stream, same
from tests.engine.driving import drive

COMPLETE_GROUPS = ("absent", "core", "join", "pattern", "rate", "sequence", "table")


def runs(case):
    try:
        parse(case["app"])
    except cepaas.QueryError:
        return False
    return True


VALID = [case for case in CASES if not case.get("invalid")]
SUPPORTED = [case for case in VALID if case["group"] in COMPLETE_GROUPS or runs(case)]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case["name"] for case in cases])


@each(SUPPORTED)
def test_gives_the_recorded_answer(case):
    unordered = case.get("unordered", False)
    got = by_stream(cepaas.replay(case["app"], case["events"]), unordered)
    got = {name: rows for name, rows in got.items() if name in case.get("streams", got)}
    want = by_stream(case["expected"], unordered)
    assert same(got, want), (got, want)


@each(SUPPORTED)
def test_batching_sweeps_and_snapshots_change_nothing(case):
    app = parse(case["app"])
    whole = drive(app, case["events"])
    for seed in range(3):
        assert drive(app, case["events"], random.Random(seed)) == whole, f"seed {seed}"


@each([case for case in CASES if case.get("invalid")])
def test_an_invalid_app_is_refused(case):
    with pytest.raises(cepaas.QueryError):
        cepaas.replay(case["app"], [])


def test_a_valid_app_that_does_not_run_is_refused_as_unsupported():
    for case in VALID:
        if case not in SUPPORTED:
            with pytest.raises(cepaas.QueryError, match="is not supported") as refusal:
                parse(case["app"])
            assert refusal.value.code == "unsupported", case["name"]
