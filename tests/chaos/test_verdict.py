"""A checker that noticed nothing would pass every run, so each kind of damage is shown to it here."""

import copy
import random

import pytest

import cepaas
from chaos import apps
from chaos.verdict import Account, Sending, judge

START_MS = 1_700_000_000_000


def outputs(readings, trusts_qos_2):
    records = [*readings, {"ts": readings[-1]["ts"] + apps.CLOSING_MS}]
    return [
        output | {"app": app, "id": f"{app}-{number}"}
        for app, source in apps.sources(1, trusts_qos_2).items()
        for number, output in enumerate(cepaas.replay(source, records))
    ]


def account_of(sendings, readings, trusts_qos_2=True):
    """What a server that works would hold and deliver, had it stored these readings."""
    history = outputs(readings, trusts_qos_2)
    return Account(sendings, readings, history, copy.deepcopy(history), dead_letters=[], trusts_qos_2=trusts_qos_2)


@pytest.fixture
def account():
    chance = random.Random(7)
    sendings, readings = [], []
    for seq in range(200):
        sender, stream = ("pump", apps.DOSES) if seq % 4 == 0 else ("bed", apps.VITALS)
        data = {"sender": sender, "seq": seq, "after": 1, "patient": f"p{seq % 3}", "value": chance.randrange(100)}
        sendings.append(Sending(stream, data, acknowledged=True))
        readings.append({"stream": stream, "device": sender, "ts": START_MS + 20 * seq, "data": dict(data)})
    readings.append({"stream": apps.CLOSING, "device": None, "ts": START_MS + 4000, "data": {"last": True}})
    return account_of(sendings, readings)


def of_stream(events, stream):
    return [event for event in events if event["stream"] == stream]


def verdict(account):
    return {(finding.kind, finding.what) for finding in judge(account)}


def test_a_sound_account_passes_and_every_query_has_spoken(account):
    assert judge(account) == []
    streams = {event["stream"] for event in account.history}
    assert streams == {"Seen", "Treated", "Tens", "Periods", "WornOff", "Totals", "Closed"}


def test_resends_redeliveries_and_outages_are_no_faults(account):
    account.readings.insert(2, account.readings[1])
    outage = {"id": "outage", "app": "_server", "stream": "ServerOutages", "ts": START_MS, "data": {}}
    account.history.append(outage)
    account.delivered += [outage, *account.delivered[:5]]
    assert judge(account) == []


@pytest.mark.parametrize(("app", "stream"), [("ward", "Treated"), ("trends", "WornOff")])
def test_a_lost_event_is_noticed(account, app, stream):
    event = of_stream(account.history, stream)[-1]
    account.history.remove(event)
    account.delivered.remove(event)
    [finding] = judge(account)
    assert finding[:2] == ("lost", f"the history lacks an event of {app}/{stream}")
    assert str(event["ts"]) in finding.example


def test_an_event_doubled_under_a_new_id_is_noticed(account):
    twin = of_stream(account.history, "Treated")[0] | {"id": "another"}
    account.history.append(twin)
    account.delivered.append(twin)
    assert verdict(account) == {("doubled", "the history repeats an event of ward/Treated")}


def test_two_events_under_one_id_are_noticed(account):
    first, second = account.history[:2]
    second["id"] = first["id"]
    del account.delivered[1]
    assert verdict(account) == {("doubled", "the history has an id twice")}


def test_a_lost_reading_is_noticed_though_the_history_agrees_with_the_rest(account):
    del account.readings[5]
    assert verdict(account_of(account.sendings, account.readings)) == {
        ("lost", "an acknowledged reading is not stored"),
        ("lost", "an acknowledged reading never reached the app"),
    }


def test_a_reading_that_was_never_acknowledged_may_be_missing(account):
    del account.readings[5]
    account.sendings[5].acknowledged = False
    assert judge(account_of(account.sendings, account.readings)) == []


def test_a_doubled_qos_2_reading_is_noticed_though_the_history_agrees(account):
    account.readings.insert(4, account.readings[4])
    assert verdict(account_of(account.sendings, account.readings)) == {
        ("doubled", "a reading is stored more often than it was sent"),
        ("doubled", "a reading counted more than once"),
    }


def test_where_qos_2_is_not_trusted_a_repeat_may_be_stored_but_may_not_count(account):
    account.readings.insert(4, account.readings[4])
    assert judge(account_of(account.sendings, account.readings, trusts_qos_2=False)) == []
    counted = account_of(account.sendings, account.readings)
    counted.trusts_qos_2 = False
    assert ("doubled", "a reading counted more than once") in verdict(counted)


def test_a_reading_stored_more_often_than_it_was_posted_is_noticed(account):
    account.sendings[1].posts = 1
    account.readings.insert(1, account.readings[1])
    assert verdict(account) == {("doubled", "a reading is stored more often than it was sent")}


def test_somebody_elses_reading_is_noticed(account):
    del account.sendings[5]
    assert verdict(account) == {("wrong", "a stored reading was never sent")}


def test_an_event_at_another_time_is_noticed(account):
    for events in (account.history, account.delivered):
        of_stream(events, "Periods")[0]["ts"] += 1
    assert verdict(account) == {
        ("lost", "the history lacks an event of trends/Periods"),
        ("wrong", "the history has an event of trends/Periods that replay does not give"),
    }


def test_events_out_of_order_are_noticed(account):
    account.history.append(account.history.pop(0))
    assert verdict(account) == {("wrong", "ward/Seen is out of order")}


def test_a_deploy_that_came_undone_is_noticed(account):
    for events in (account.history, account.delivered):
        of_stream(events, "Seen")[9]["data"]["revision"] = 0
    assert verdict(account) == {
        ("wrong", "a reading met an older app than had been acknowledged"),
        ("wrong", "a replaced app ran again"),
    }


def test_what_the_subscriber_missed_or_got_otherwise_is_noticed(account):
    missed = account.delivered.pop()
    account.delivered += [missed | {"id": "unknown"}, account.delivered[0] | {"ts": 0}]
    assert verdict(account) == {
        ("lost", "the subscriber never got an event"),
        ("wrong", "the subscriber got an id that is not in the history"),
        ("wrong", "the subscriber got other content under an id"),
    }


def test_a_dead_letter_is_noticed(account):
    account.dead_letters.append({"reason": "unreadable"})
    assert verdict(account) == {("wrong", "a dead letter")}
