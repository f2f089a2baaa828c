import pytest

import cepaas


def test_a_bare_value_is_looked_for_among_the_primary_keys():
    source = """
        define stream Watch (note string, room int); define stream Air (room int);
        @primaryKey('room') define table Watched (note string, room int);
        from Watch insert into Watched;
        from Air[room in Watched] insert into Out;"""
    records = [{"stream": "Watch", "ts": 0, "data": {"note": "servers", "room": 7}}]
    records += [{"stream": "Air", "ts": 1, "data": {"room": room}} for room in (6, 7, None)]
    assert [output["data"] for output in cepaas.replay(source, records)] == [{"room": 7}]


@pytest.mark.parametrize(
    ("kind", "taken"), [("long", 1741910460), ("long", 1741910460000), ("string", "2025-03-14T00:01:00Z")]
)
def test_an_aggregation_by_the_time_attribute_reads_it_as_event_time_does(kind, taken):
    source = f"""
        @app:eventTime @time('taken') define stream Meter (taken {kind}, litres int); define stream Ask (id int);
        define aggregation Usage from Meter select sum(litres) as total aggregate by taken every day;
        from Ask join Usage within '2025-03-14 **:**:**' per 'days' select total insert into Out;"""
    records = [
        {"stream": "Meter", "ts": 1741910460000, "data": {"taken": taken, "litres": 5}},
        {"stream": "Ask", "ts": 1741910470000, "data": {"id": 1}},
        {"ts": 1741910480000},
    ]
    assert [output["data"] for output in cepaas.replay(source, records)] == [{"total": 5}]
