from itertools import islice, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from cepaas_simulator.vitals import vitals


def values(stream, readings, count=400):
    return [reading.value for reading in islice(readings, 2 * count) if reading.stream == stream]


def test_a_seed_and_a_name_decide_the_readings():
    assert values("HR", vitals("ada", 1)) == values("HR", vitals("ada", 1))
    assert values("HR", vitals("ada", 1)) != values("HR", vitals("ada", 2))
    assert values("HR", vitals("ada", 1)) != values("HR", vitals("ben", 1))


def test_readings_are_in_order_and_each_has_an_id_of_its_own():
    readings = list(islice(vitals("ada", 1, [500]), 200))
    assert all(earlier.offset_ms <= later.offset_ms for earlier, later in pairwise(readings))
    assert len({(reading.stream, reading.id) for reading in readings}) == 200


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers())
def test_a_patient_at_rest_has_a_healthy_pulse_and_breath(seed):
    assert all(55 <= value <= 90 for value in values("HR", vitals("ada", seed)))
    assert all(10 <= value <= 20 for value in values("RR", vitals("ada", seed)))


def test_a_fall_changes_nothing_before_it_and_wears_off():
    calm, fallen = values("HR", vitals("ada", 1)), values("HR", vitals("ada", 1, [10_000]))
    assert fallen[:100] == calm[:100]
    assert max(fallen[100:120]) > 130
    assert fallen[170:] == calm[170:]
