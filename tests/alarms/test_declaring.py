import pytest

from cepaas.language import QueryError, parse
from cepaas.language.plan import AlarmRule

STREAMS = """define stream In (patient string, bed int, extra object);
{}
define stream Out (patient string, bed int, extra object);
from In select * insert into Out;
from In select patient, convert(bed, 'long') as bed insert into Fine;
from In select bed as patient insert into Odd;"""


def test_a_rule_has_defaults_and_takes_any_case():
    assert parse(STREAMS.format("@alarm('patient')")).alarms == (AlarmRule("Out", ("patient",), "warning", "Out"),)
    full = "@Alarm(key='patient, bed', SEVERITY='Critical', title='A fall', clearon='Fine', clearAfter='1 min')"
    app = parse(STREAMS.format(full))
    assert app.alarms == (AlarmRule("Out", ("patient", "bed"), "critical", "A fall", "Fine", 60_000),)
    assert not app.warnings


@pytest.mark.parametrize(
    ("annotation", "words"),
    [
        ("@alarm(severity='info')", "as in key='patient'"),
        ("@alarm(key='patiant')", 'did you mean "patient"?'),
        ("@alarm(key='extra')", "is an object"),
        ("@alarm(key='bed', severity='high')", "choose from info, warning, critical"),
        ("@alarm(key='bed', clearAftr='1 min')", 'did you mean "clearAfter"?'),
        ("@alarm(key='bed', clearAfter='5')", "is not a duration"),
        ("@alarm(key='bed', escalateAfter='0 sec')", "from 1 sec to 366 days"),
        ("@alarm(key='bed', title=' ')", "1 to 200 characters"),
        ("@alarm(key='bed', clearOn='Out')", "name another stream"),
        ("@alarm(key='bed', clearOn='In')", "a stream that a query inserts into"),
        ("@alarm(key='bed', clearOn='Odd')", 'select "bed" into it'),
        ("@alarm(key='patient', clearOn='Odd')", 'is string in "Out" but int in "Odd"'),
        ("@alarm(key='bed') @alarm(key='patient')", "already has @alarm"),
        ("@alarm(key='x') define stream Raw (x int);", 'no query inserts into "Raw"'),
        ("@alarm(key='bed') from In select bed insert into Other;", 'put it before a "define stream"'),
    ],
)
def test_a_mistake_is_named_where_it_is(annotation, words):
    with pytest.raises(QueryError) as raised:
        parse(STREAMS.format(annotation))
    assert words in raised.value.message
    assert raised.value.line == 2
