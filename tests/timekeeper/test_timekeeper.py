import pytest

from cepaas_timekeeper.keeper import Latency, Timekeeper
from cepaas_timekeeper.report import Report, report

SERVER_US = 1_700_000_000_000_000  # nothing like the timekeeper's own clock
TIMING = {"arrived": SERVER_US, "ingested": SERVER_US + 2_000, "detected": SERVER_US + 42_000}


class Clock:
    ms = 0

    def __call__(self):
        return self.ms * 1_000_000


def event(*readings, **fields):
    evidence = [{"stream": stream, "data": {"patient": patient, "id": n}} for patient, stream, n in readings]
    return {"timing": TIMING, "evidence": evidence, **fields}


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def keeper(clock):
    """It has stamped ada's HR 1 at 0 ms, ben's HR 1 at 10 ms and ada's RR 1 at 40 ms. Now it is 45 ms."""
    keeper = Timekeeper(clock, horizon_seconds=1)
    for clock.ms, reading in ((0, ("ada", "HR", 1)), (10, ("ben", "HR", 1)), (40, ("ada", "RR", 1))):
        keeper.generated(*reading)
    clock.ms = 45
    return keeper


def test_each_delay_has_its_definition(keeper):
    latency = keeper.notified(event(("ada", "HR", 1), ("ada", "RR", 1)))
    assert latency == Latency(cep_ms=40, queuing_ms=2, end_to_end_ms=45, from_last_ms=5)


def test_patients_with_the_same_reading_id_are_kept_apart(keeper):
    assert keeper.notified(event(("ben", "HR", 1))).end_to_end_ms == 35


def test_one_reading_serves_several_events_and_a_resend_keeps_its_first_stamp(keeper):
    assert keeper.notified(event(("ada", "HR", 1))).end_to_end_ms == 45
    keeper.generated("ada", "HR", 1)
    assert keeper.notified(event(("ada", "HR", 1))).end_to_end_ms == 45


def test_a_reading_from_elsewhere_leaves_only_the_servers_figures(keeper):
    assert keeper.notified(event(("you", "HR", None))) == Latency(40, 2, None, None)


def test_cut_evidence_does_not_pass_for_the_last_reading(keeper):
    assert keeper.notified(event(("ada", "HR", 1), evidence_truncated=True)) == Latency(40, 2, 45, None)


def test_an_event_without_evidence_has_no_delays(keeper):
    timing = {"arrived": None, "ingested": None, "detected": SERVER_US}
    assert keeper.notified(event(timing=timing)) == Latency(None, None, None, None)


def test_stamps_are_forgotten_after_the_horizon(keeper, clock):
    clock.ms = 1020
    keeper.generated("ada", "HR", 2)
    assert keeper.notified(event(("ada", "HR", 1), ("ada", "RR", 1)))[2:] == (None, 980)


def test_the_report_averages_what_is_known_and_counts_the_rest():
    latencies = [Latency(10, 1, 20, 2), Latency(20, 2, 40, 4), Latency(60, 6, None, None)]
    assert report(latencies) == Report(events=3, unmatched=1, mean=Latency(30, 3, 30, 3), worst=Latency(60, 6, 40, 4))
    assert report([]).mean == Latency(None, None, None, None)
