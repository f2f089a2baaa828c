import pytest

from cepaas.formats import table_rows
from cepaas.formats.options import DecimalMark
from cepaas.formats.table_rows import UnfitRows, from_csv, from_objects
from cepaas.language.plan import Table
from cepaas.language.schema import Attribute, Schema, Type

COLUMNS = Attribute("patient", Type.STRING), Attribute("highTemp", Type.DOUBLE), Attribute("watched", Type.BOOL)
LIMITS = Table(Schema("Limits", COLUMNS), (0,))
HEADER = "patient,highTemp,watched\n"


@pytest.mark.parametrize(
    "content",
    [
        (HEADER + "Zoë,38.5,true\n007,,false\n").encode(),
        "Ward 3, patient limits\r\n\r\nPatient;High temp;Watched;Bed\r\nZoë;38,5;yes;1\r\n;;;\r\n007;;no;2".encode(
            "cp1252"
        ),
        "watched\t patient \thigh_temp\nTRUE\tZoë\t38.5\n# discharged\n0\t007\tNaN\n1\tZoë\t38.5\n".encode("utf-16"),
    ],
)
def test_a_file_gives_the_same_rows_however_it_was_saved(content):
    assert from_csv(LIMITS, content).rows == [("Zoë", 38.5, True), ("007", None, False)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patient,high,watched\np1,38,yes", 'line 1: there is no column for "highTemp"'),
        ("p1,38,yes", "no line is a header"),
        (HEADER, "no rows"),
        (
            HEADER + "p1,38,yes\np2,3B,yes\n,38,no",
            'line 3: column "highTemp": "3B" is not a number; line 4: column "pat',
        ),
        (HEADER + "p1,38,5,yes", "line 2: the row has more fields"),
        (HEADER + "p1\u200b,38,yes", 'line 2: column "patient": .* has an invisible character'),
        (HEADER + "a b,38,yes\na\u00a0b,39,yes", "line 3: line 2 has the same key"),
        (HEADER + "p1,38", "line 2: the row has 2 of the header's 3"),
        (HEADER + "p1,38,yes\np1,39,yes", "line 3: line 2 has the same key"),
        ("patient;highTemp;watched\np1;1.234;yes", 'line 2: column "highTemp": "1.234" could have a fraction'),
        (HEADER + "x" * 5000 + ",38,yes", "line 2: it is over the limit"),
        (HEADER + "p,x,yes\n" * 12, "; and 2 more"),
    ],
)
def test_a_doubtful_file_is_refused_by_line_and_column(text, message):
    with pytest.raises(UnfitRows, match=message):
        from_csv(LIMITS, text.encode())


def test_the_decimal_mark_can_be_given():
    assert from_csv(LIMITS, b"patient;highTemp;watched\np1;1.234;yes", DecimalMark.COMMA).rows == [("p1", 1234, True)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"patient": "p2", "watched": True}, 'row 2: column "highTemp" is missing'),
        (
            {"patient": "p2", "hightemp": 1, "watched": True},
            'row 2: there is no column "hightemp"; did you mean "highT',
        ),
        ({"patient": "p2", "highTemp": [1], "watched": True}, 'row 2: column "highTemp": an array is not a number'),
        ({"patient": "\ud800", "highTemp": 1, "watched": True}, "row 2: it has text that is not valid Unicode"),
    ],
)
def test_a_doubtful_object_is_refused_by_row_and_column(row, message):
    with pytest.raises(UnfitRows, match=message):
        from_objects(LIMITS, [{"patient": "p1", "highTemp": None, "watched": "yes"}, row])


def test_an_edit_has_a_limit(monkeypatch):
    monkeypatch.setattr(table_rows, "ROWS_MAX", 2)
    with pytest.raises(UnfitRows, match="may have 2 rows"):
        from_objects(LIMITS, [{"patient": name} for name in "abc"], keys_only=True)
