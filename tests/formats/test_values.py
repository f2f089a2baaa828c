import math
import struct
from decimal import Decimal

import pytest

from cepaas.formats.values import CONVERTERS, DEPTH_MAX, Numeral, Unreadable, show
from cepaas.language.schema import Type


def nested(depth):
    return [nested(depth - 1)] if depth else 1


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("double", 20, 20.0),
        ("double", " 20.5 ", 20.5),
        ("double", "\N{MINUS SIGN}3.5", -3.5),
        ("double", Decimal("1.5"), 1.5),
        ("double", "N/A", None),
        ("int", 20.0, 20),
        ("int", "20", 20),
        ("int", "2e1", 20),
        ("int", -(2**31), -(2**31)),
        ("int", "", None),
        ("long", 2**63 - 1, 2**63 - 1),
        ("long", Numeral("9007199254740993.0"), 9007199254740993),
        ("float", 0.1, struct.unpack("f", struct.pack("f", 0.1))[0]),
        ("string", "00042", "00042"),
        ("string", "12E4", "12E4"),
        ("string", "NA", "NA"),
        ("string", 9007199254740993, "9007199254740993"),
        ("string", Numeral("1.50"), "1.50"),
        ("string", True, "true"),
        ("bool", "ON", True),
        ("bool", 0, False),
        ("object", {"a": (Numeral("1.5"), math.nan, "x")}, {"a": [1.5, None, "x"]}),
        ("object", nested(DEPTH_MAX), nested(DEPTH_MAX)),
    ],
)
def test_a_value_that_keeps_its_meaning_is_converted(kind, value, expected):
    converted = CONVERTERS[Type(kind)](value)
    assert (converted, type(converted)) == (expected, type(expected))


@pytest.mark.parametrize("kind", Type)
@pytest.mark.parametrize("null", [None, math.nan])
def test_nan_is_null_in_every_type(kind, null):
    assert CONVERTERS[kind](null) is None


@pytest.mark.parametrize(
    ("kind", "value", "reason"),
    [
        ("int", 20.1, "not a whole number"),
        ("int", "20.000000000000000001", "not a whole number"),
        ("int", 2**31, "outside the range of int"),
        ("int", True, "not a number"),
        ("int", "1_000", "not a number"),
        ("long", 2**63, "outside the range of long"),
        ("long", "1e999999999", "outside the range of long"),
        ("long", math.inf, "outside the range of long"),
        ("double", "12 kg", "not a number"),
        ("double", "1_000", "not a number"),
        ("double", math.inf, "finite"),
        ("double", 10**400, "finite"),
        ("float", 1e39, "outside the range of float"),
        ("bool", 2, "neither true nor false"),
        ("string", {"a": 1}, "not text"),
        ("object", nested(DEPTH_MAX + 1), "levels deep"),
        ("object", [2**64], "outside the range of long"),
        ("object", {1, 2}, "not a JSON value"),
    ],
)
def test_a_value_that_would_change_is_refused(kind, value, reason):
    with pytest.raises(Unreadable, match=reason):
        CONVERTERS[Type(kind)](value)


def test_a_value_in_a_message_is_short_and_cannot_drive_a_terminal():
    assert show("\x1b[2J\n" + "x" * 1000) == '"\\x1b[2J\\n' + "x" * 35 + '…"'
