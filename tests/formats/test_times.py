import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from cepaas.formats.options import Options, RecordingError
from cepaas.formats.times import TimeReader, find_zone
from cepaas.formats.values import Unreadable

INSTANT = 1741939200000  # 2025-03-14 08:00:00 UTC
MADRID = ZoneInfo("Europe/Madrid")


def read(*values, column="time", notes=None, **options):
    rest = list(values)
    reader = TimeReader(Options("S", column, **options), lambda: rest, (notes if notes is not None else []).append)
    return [reader.read(rest.pop(0)) for _ in values]


@pytest.mark.parametrize(
    "value",
    [
        1741939200,
        "1741939200.0004",
        1741939200000,
        "1.7419392E+12",
        1741939200000000,
        "1741939200000000999",
        "2025-03-14T08:00:00Z",
        "2025-03-14t08:00:00.000000000z",
        "2025-03-14 08:00",
        "2025-03-14 08:00:00,000",
        "2025-03-14T13:30:00+05:30",
        "2025-03-14 03:00:00 -0500",
        "2025-03-14 09:00:00 +0100 CET",
        "2025-03-14T09:00:00+01:00[Europe/Madrid]",
        "2025-03-14 08:00:00 UTC",
        "2025-03-14 09:00 GMT+1",
        "2025-03-14 13:30 UTC+5:30",
        "2025-03-13 22:00 -10",
        "20250314T080000Z",
        "20250314080000",
        "202503140800",
        "2025/3/14 8:00",
        "14/03/2025 08:00:00",
        "3/14/2025, 8:00:00 AM",
        "14.03.2025 08:00",
        "14-Mar-25 08:00",
        "March 14th, 2025 at 8:00 a.m.",
        "Fri, 14 Mar 2025 08:00:00 GMT",
        "Fri Mar 14 08:00:00 2025",
        "Fri Mar 14 08:00:00 UTC 2025",
        "Fri Mar 14 2025 09:00:00 GMT+0100 (Central European Standard Time)",
        "14/Mar/2025:08:00:00 +0000",
    ],
)
def test_spellings_of_one_instant(value):
    assert read(value) == [INSTANT]


def test_noon_and_midnight():
    midnight = INSTANT - 8 * 3_600_000
    assert read("3/14/2025 12:00 AM", "2025-03-13 24:00:00", "2025-03-14") == [midnight] * 3
    assert read("3/14/2025 12:00 PM") == [midnight + 12 * 3_600_000]


def test_a_small_number_needs_its_unit_from_the_option_or_the_name():
    with pytest.raises(RecordingError, match="--time-unit"):
        read("0", "1")
    assert read("0", "1.001", time_unit="s") == [0, 1001]
    assert read("2", column="Time [s]") == [2000]
    assert read("2", column="elapsedMs") == [2]
    assert read("2", column="Time [s]", time_unit="min") == [120_000]


@pytest.mark.parametrize(
    "value", [None, "NaN", "soon", "2025-02-30", "2025-03-14 25:00", "3/14/2025 13:00 PM", 0, True]
)
def test_one_bad_time_is_only_unreadable(value):
    with pytest.raises(Unreadable):
        read(INSTANT, value)


def test_a_wrong_unit_is_named():
    with pytest.raises(Unreadable, match="--time-unit"):
        read(INSTANT, time_unit="s")


def test_day_and_month_are_settled_by_a_later_row_or_by_the_option():
    assert read("01/03/2025", "13/03/2025") == read("2025-03-01", "2025-03-13")
    assert read("01/03/2025", "01/13/2025") == read("2025-01-03", "2025-01-13")
    assert read("01/03/25", date_order="dmy") == read("01.03.2025") == read("2025-03-01")
    with pytest.raises(RecordingError, match="--date-order dmy for 01 March 2025 or --date-order mdy for 03 January"):
        read("01/03/2025", "02/03/2025")
    with pytest.raises(Unreadable, match="--date-order"):
        read("13/03/2025", "03/13/2025")


def test_a_zone_applies_only_to_times_that_name_none():
    assert read("2025-03-14 09:00", "2025-03-14T08:00Z", INSTANT, "2025-03-14 09:00 CET", zone=MADRID) == [INSTANT] * 4
    with pytest.raises(Unreadable, match="--timezone"):
        read("2025-03-14 09:00 CET")


def test_a_time_that_the_clocks_skipped_is_refused():
    with pytest.raises(Unreadable, match="clocks went forward"):
        read("2025-03-30 02:30", zone=MADRID)


@pytest.mark.parametrize("minutes", [1, 15, 30, 40, 60])
@pytest.mark.parametrize("sensors", [1, 3])
def test_the_repeated_hour_follows_the_rows(minutes, sensors):
    start = datetime(2025, 10, 25, 21, tzinfo=UTC)
    moments = [start + timedelta(minutes=offset) for offset in range(0, 420, minutes) for _ in range(sensors)]
    notes = []
    written = [f"{moment.astimezone(MADRID):%Y-%m-%d %H:%M}" for moment in moments]
    assert read(*written, zone=MADRID, notes=notes) == [int(moment.timestamp()) * 1000 for moment in moments]
    assert len(notes) == 1


def test_rows_slightly_out_of_order_stay_in_their_pass_of_the_repeated_hour():
    times = read(*(f"2025-10-26 02:{minute}" for minute in (50, 49, 30, 29)), zone=MADRID)
    assert [(ts - times[0]) // 60_000 for ts in times] == [0, -1, 40, 39]


def test_times_of_day_run_on_past_midnight():
    assert [later - earlier for earlier, later in pairwise(read("23:59:58", "23:59:57", "00:00:01"))] == [-1000, 4000]


def test_zones_by_name_or_offset():
    assert find_zone("europe/madrid") == MADRID
    assert find_zone("-03:30").utcoffset(None) == -timedelta(hours=3, minutes=30)
    with pytest.raises(ValueError, match='did you mean "Europe/Madrid"'):
        find_zone("Europe/Madird")
    with pytest.raises(ValueError, match="no time zone"):
        find_zone("../x")


def test_any_instant_survives_any_spelling():
    chance = random.Random(2)
    spellings = ["%Y-%m-%dT%H:%M:%S%z", "%d/%m/%Y %H:%M:%S %z", "%b %d, %Y %I:%M:%S %p %z", "%a, %d %B %Y %H:%M:%S %z"]
    for _ in range(1000):
        seconds = chance.randrange(400_000_000, 4_000_000_000)
        zone = ZoneInfo(chance.choice(["UTC", "Europe/Madrid", "America/St_Johns", "Asia/Kathmandu"]))
        text = datetime.fromtimestamp(seconds, zone).strftime(chance.choice(spellings))
        assert read(text, seconds * 1000 ** chance.randrange(4), date_order="dmy") == [seconds * 1000] * 2, text
