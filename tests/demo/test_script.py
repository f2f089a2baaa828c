"""The demo's patients and its query, together on a virtual clock."""

import json
from heapq import merge
from itertools import takewhile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import cepaas
from cepaas.demo.show import FALL_EVERY_MS, FIRST_FALL_MS, script
from cepaas.demo.ward import PATIENTS
from cepaas_simulator.vitals import vitals

ROOT = Path(__file__).parents[2]
APP = (ROOT / "cepaas/demo/fall.siddhi").read_text()


def falls(readings, until_ms):
    readings = takewhile(lambda reading: reading.offset_ms < until_ms, readings)
    return cepaas.replay(APP, ({"stream": each.stream, "ts": each.offset_ms, "data": each.data} for each in readings))


def test_each_scripted_fall_is_detected_once_and_nothing_else_is():
    detected = falls(merge(*map(script, PATIENTS)), 100 * FALL_EVERY_MS)
    assert [fall["data"]["patient"] for fall in detected] == list(PATIENTS) * 25
    assert all(0 < fall["ts"] - (FIRST_FALL_MS + n * FALL_EVERY_MS) < 2500 for n, fall in enumerate(detected))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(seed=st.integers(), fall_ms=st.integers(0, 5000))
def test_that_does_not_depend_on_the_seed(seed, fall_ms):
    assert len(falls(vitals("ada", seed, [fall_ms]), 20_000)) == 1


def test_the_example_is_the_demos_app_and_its_recording_holds_one_fall():
    assert (ROOT / "examples/fall.siddhi").read_text() == APP
    records = map(json.loads, (ROOT / "examples/fall.jsonl").read_text().splitlines())
    assert [fall["data"]["patient"] for fall in cepaas.replay(APP, records)] == ["ada"]
