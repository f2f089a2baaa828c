"""Sessions that outlive a connection, a restart and a crash."""

import contextlib
import random
import sqlite3
import threading

import pytest

from cepaas import metrics
from cepaas.access import Role
from cepaas.settings import SetupError
from cepaas_broker.sessions import backlog
from cepaas_broker.sessions.store import Changes, SessionStore, StoredSession
from tests.broker import wire
from tests.broker.independent import Paho
from tests.broker.rig import count
from tests.broker.users import sign_in
from tests.support import PATIENCE_SECONDS, wait_until
from tests.support.server import Server, Tenant

KEPT = {"client_id": "station", "clean": False}
ECHO = "define stream HR (n int); from HR select n insert into Seen;"


def numbered(*bounds):
    return [b"%d" % number for number in range(*bounds)]


def payloads(client, total):
    received = [client.message().payload for _ in range(total)]
    assert client.has_nothing_waiting()
    return received


def subscribe_and_leave(rig, login, topic, qos=1):
    client = rig.connect(login, **KEPT)
    assert client.subscribe(topic, qos=qos) == [qos]
    client.leave()


def stored(folder, query="SELECT key FROM sessions"):
    with contextlib.closing(sqlite3.connect(folder / "broker" / "sessions.db")) as connection:
        return [row[0] for row in connection.execute(query)]


def identities(rig):
    return {key.partition("/")[0] for key in stored(rig.settings.data)}


def test_a_restart_loses_neither_the_unacknowledged_nor_the_queued_nor_what_was_detected_meanwhile(own_broker):
    rig, ward = own_broker(in_flight_max=2)
    ward.detect_and_wait(b"before it subscribed")
    station = rig.connect(ward.admin, **KEPT)
    station.subscribe(ward.falls)
    ward.detect_and_wait(b"seen", b"sent", b"sent too", b"queued")
    assert station.message().payload == b"seen"
    station.leave()
    rig.stop()
    ward.detect(b"meanwhile")
    ward.detect(b"not subscribed to", stream="Fever")
    rig.start().stop()
    station = rig.start().connect(ward.admin, wire.RESUMED, **KEPT)
    ward.detect(b"live")
    assert payloads(station, 5) == [b"sent", b"sent too", b"queued", b"meanwhile", b"live"]


def test_kill_9_loses_no_event_and_repeats_none_whose_acknowledgement_was_stored(tmp_path):
    def numbers(client, total):
        events = client.events(total)
        return [event["data"]["n"] for event in events], [event["id"] for event in events]

    with contextlib.ExitStack() as stack:
        server = stack.enter_context(contextlib.closing(Server(tmp_path))).start()
        ward = stack.enter_context(contextlib.closing(Tenant(server)))
        ward.deploy("echo", ECHO)
        steady = ward.subscribe(client_id="steady", clean_session=False)
        ward.post("HR", [{"n": n} for n in range(5)])
        assert numbers(steady, 5)[0] == list(range(5))
        caught_up = "SELECT cursor = 5 AND NOT EXISTS (SELECT * FROM positions) FROM shared_position"
        wait_until(lambda: stored(server.data, caught_up) == [1], "the acknowledgements to be stored")
        steady.paho.manual_ack_set(True)
        ward.post("HR", [{"n": n} for n in range(5, 10)])
        _, ids = numbers(steady, 5)
        ward.subscribe(client_id="late", clean_session=False)
        server.kill()  # straight after the SUBACK

        server.start()
        ward.post("HR", [{"n": n} for n in range(10, 15)])
        ward.wait_for(15)
        again, ids_again = numbers(ward.connect("any", ward.token, client_id="steady", clean_session=False), 10)
        assert (again, ids_again[:5]) == (list(range(5, 15)), ids)
        late = ward.connect("any", ward.token, client_id="late", clean_session=False)
        assert numbers(late, 5)[0] == list(range(10, 15))


@pytest.mark.parametrize("seed", range(3))
def test_however_it_comes_and_goes_a_subscriber_acknowledges_each_event_once_and_in_order(
    own_broker, monkeypatch, seed
):
    monkeypatch.setattr(backlog, "_PAGE_EVENTS_MAX", 4)
    chance = random.Random(seed)
    rig, ward = own_broker(in_flight_max=3)
    subscribe_and_leave(rig, ward.admin, chance.choice(["#", ward.falls]))
    detected, taken, station = [], [], None
    for _ in range(60):
        step = chance.choice(["detect", "take", "take", "leave", "restart" if chance.random() < 0.3 else "detect"])
        if step == "detect":
            new = numbered(len(detected), len(detected) + chance.randint(1, 9))
            detected += new
            ward.detect(*new)
        elif step == "take":
            station = station or rig.connect(ward.admin, wire.RESUMED, **KEPT)
            taken += [station.message().payload for _ in range(chance.randint(0, len(detected) - len(taken)))]
        else:
            station = station and station.leave()
            if step == "restart":
                rig.stop()
                rig.start()
    station = station or rig.connect(ward.admin, wire.RESUMED, **KEPT)
    assert taken + payloads(station, len(detected) - len(taken)) == detected


def test_subscribing_again_keeps_the_backlog_and_a_new_filter_brings_nothing_older(own_broker):
    rig, ward = own_broker(in_flight_max=1)
    subscribe_and_leave(rig, ward.admin, ward.falls)
    ward.detect(b"fall", b"second fall")
    ward.detect(b"old fever", stream="Fever")
    ward.detect_and_wait()
    station = Paho(rig.port, ward.admin, "3.1.1", manual_ack=True, **KEPT)
    station.subscribe(ward.falls), station.subscribe(f"{ward.id}/complex/Fever")
    station.leave()
    rig.stop()
    ward.detect(b"new fever", stream="Fever")
    station = rig.start().connect(ward.admin, wire.RESUMED, **KEPT)
    assert payloads(station, 3) == [b"fall", b"second fall", b"new fever"]


def test_a_backlog_holds_nothing_of_another_tenant_and_nothing_at_qos_0(rig, ward, other_ward):
    subscribe_and_leave(rig, ward.admin, "#"), subscribe_and_leave(rig, other_ward.admin, "#", qos=0)
    other_ward.detect_and_wait(b"theirs")
    ward.detect(b"ours")
    assert payloads(rig.connect(ward.admin, wire.RESUMED, **KEPT), 1) == [b"ours"]
    assert rig.connect(other_ward.admin, wire.RESUMED, **KEPT).has_nothing_waiting()


def test_unsubscribing_and_a_clean_start_last_across_a_restart(own_broker):
    rig, ward = own_broker()
    clinician = ward.key(Role.CLINICIAN)
    subscribe_and_leave(rig, ward.admin, "#"), subscribe_and_leave(rig, clinician, "#")
    rig.connect(ward.admin, wire.RESUMED, **KEPT).ask(wire.unsubscribe("#"))
    rig.connect(clinician, client_id="station")
    assert len(stored(rig.settings.data)) == 1  # by the time of the CONNACK
    rig.stop()
    ward.detect(b"fall")
    assert rig.start().connect(ward.admin, wire.RESUMED, **KEPT).has_nothing_waiting()
    rig.connect(clinician, wire.ACCEPTED, **KEPT)


def test_suback_follows_the_write_and_a_failed_write_gets_none(rig, ward, monkeypatch):
    station, bystander = rig.connect(ward.admin, **KEPT), rig.connect(ward.admin)
    write, writing, may_finish = SessionStore.write, threading.Event(), threading.Event()

    def stall(store, changes):
        if any(record and record.tenant == ward.id and record.subscriptions for record in changes.sessions.values()):
            writing.set()
            may_finish.wait(PATIENCE_SECONDS)
            raise sqlite3.OperationalError("database or disk is full")
        write(store, changes)

    monkeypatch.setattr(SessionStore, "write", stall)
    station.send(wire.subscribe(("#", 1)))
    assert writing.wait(PATIENCE_SECONDS)
    assert bystander.subscribe("#") == [1]
    may_finish.set()
    assert station.read() == wire.CLOSED
    monkeypatch.undo()
    assert rig.connect(ward.admin, wire.RESUMED, **KEPT).subscribe("#") == [1]


def test_an_absent_subscriber_keeps_the_newest_and_the_drops_are_counted(own_broker):
    rig, ward = own_broker(queued_messages_max=3)
    subscribe_and_leave(rig, ward.admin, ward.falls)
    dropped_before = count(metrics.deliveries_dropped)
    ward.detect_and_wait(*numbered(10))
    assert payloads(rig.connect(ward.admin, wire.RESUMED, **KEPT), 3) == numbered(7, 10)
    assert count(metrics.deliveries_dropped) - dropped_before == 7


def test_an_abandoned_session_expires_and_a_connected_one_does_not(own_broker):
    rig, ward = own_broker(session_expiry_s=0.1, in_flight_max=1)
    present, absent = (rig.connect(ward.admin, client_id=name, clean=False) for name in ("present", "absent"))
    present.subscribe(ward.falls), absent.subscribe(ward.falls)
    ward.detect_and_wait(*numbered(4))
    dropped_before, discarded_before = count(metrics.deliveries_dropped), count(metrics.sessions_discarded)
    absent.leave()
    wait_until(lambda: count(metrics.deliveries_dropped) - dropped_before == 4)
    assert count(metrics.sessions_discarded) - discarded_before == 1
    rig.connect(ward.admin, wire.ACCEPTED, client_id="absent", clean=False)
    rig.connect(ward.admin, wire.RESUMED, client_id="present", clean=False)


def test_a_session_expires_while_the_broker_is_down(own_broker):
    rig, ward = own_broker()
    subscribe_and_leave(rig, ward.admin, "#")
    rig.stop()
    with contextlib.closing(SessionStore(rig.settings.data / "broker" / "sessions.db")) as store:
        ((key, record, _),) = store.open()
        record.left_s -= rig.limits.session_expiry_s
        store.write(Changes({key: record}))
    rig.start().connect(ward.admin, wire.ACCEPTED, **KEPT)


def test_an_identity_that_leaves_too_many_sessions_loses_only_its_own_oldest(own_broker):
    rig, ward = own_broker(absent_sessions_max=2)
    rig.connect(ward.gateway, **KEPT).leave()
    for name in "abc":
        rig.connect(ward.admin, client_id=name, clean=False).leave()
    for name, answer in (("a", wire.ACCEPTED), ("b", wire.RESUMED), ("c", wire.RESUMED)):
        rig.connect(ward.admin, answer, client_id=name, clean=False)
    rig.connect(ward.gateway, wire.RESUMED, **KEPT)


@pytest.mark.parametrize("while_down", [False, True])
def test_the_sessions_of_a_revoked_key_and_a_demoted_user_go(own_broker, while_down):
    rig, ward = own_broker()
    for login in (ward.admin, sign_in(ward, "ann", Role.CLINICIAN), ward.gateway):
        subscribe_and_leave(rig, login, "#")
    if while_down:
        rig.stop()
    ward.revoke(ward.admin)
    sign_in(ward, "ann", Role.VIEWER)
    if while_down:
        rig.start()
    wait_until(lambda: identities(rig) == {ward.gateway.user})


def test_a_demoted_user_cannot_resume_even_at_once(rig, ward):
    subscribe_and_leave(rig, sign_in(ward, "ann", Role.ADMIN), "#")
    ward.detect_and_wait(b"fall")
    assert rig.connect(sign_in(ward, "ann", Role.VIEWER), wire.ACCEPTED, **KEPT).has_nothing_waiting()


@pytest.mark.parametrize("damage", ["file", "foreign"])
def test_a_damaged_store_or_another_databases_does_not_hide_new_events(own_broker, damage):
    rig, ward = own_broker()
    subscribe_and_leave(rig, ward.admin, "#")
    rig.stop()
    path = rig.settings.data / "broker" / "sessions.db"
    if damage == "file":
        path.write_bytes(b"not a database" * 100)
        subscribe_and_leave(rig.start(), ward.admin, "#")
        assert path.with_suffix(".damaged").exists()
    else:
        with contextlib.closing(SessionStore(path)) as store:
            ((key, record, _),) = store.open()
            record.subscriptions["#"] = record.subscriptions["#"]._replace(since=999)
            store.write(Changes({key: record}, {key: 999}))
        rig.start()
    rig.stop()
    ward.detect(b"fall")
    assert payloads(rig.start().connect(ward.admin, wire.RESUMED, **KEPT), 1) == [b"fall"]


def test_a_session_that_was_owed_nothing_stays_where_the_crash_left_it(tmp_path):
    record = StoredSession("ward", "ward/complex/+", {}, 60, None)
    for changes, position in ((Changes({"key": record}, {}, 7), 7), (Changes(shared_position=9), 7), (Changes(), 7)):
        with contextlib.closing(SessionStore(tmp_path / "sessions.db")) as store:
            store.open()
            store.write(changes)
        with contextlib.closing(SessionStore(tmp_path / "sessions.db")) as store:
            assert store.open() == [("key", record, position)]


def test_a_store_from_a_newer_release_is_refused(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "sessions.db")) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(SetupError, match="newer release"):
        SessionStore(tmp_path / "sessions.db").open()
