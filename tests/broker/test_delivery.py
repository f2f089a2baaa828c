"""Complex events on their way to subscribers, and the sessions that wait for them."""

import subprocess

import pytest

from cepaas import metrics
from cepaas.settings import SetupError
from cepaas_broker.events import EventFeed
from tests.broker import wire
from tests.broker.rig import count
from tests.broker.wire import REFUSED
from tests.support import require, wait_until

KEPT = {"client_id": "station", "clean": False}


def test_mosquitto_sub_gets_the_historys_bytes_unchanged(rig, ward):
    document = '{"data":  {"patient": "Zoë", "n": 9007199254740993}}'
    command = [require("mosquitto_sub", "mosquitto-clients"), "-h", "127.0.0.1", "-p", str(rig.port), "-q", "1"]
    command += ["-u", "any", "-P", ward.admin.password, "-t", f"{ward.id}/complex/#", "-c", "-i", "station"]
    subprocess.run([*command, "-E"], check=True, timeout=30)  # subscribes and leaves
    ward.detect(document.encode())
    printed = subprocess.run([*command, "-C", "1", "-F", "%t %q %p"], check=True, timeout=30, capture_output=True)
    assert printed.stdout.decode() == f"{ward.falls} 1 {document}\n"


def test_overlapping_filters_give_one_copy_at_the_highest_qos(rig, ward):
    station = rig.connect(ward.admin)
    station.subscribe("#", qos=0), station.subscribe(ward.falls, qos=1), station.subscribe("+/+/Fall", qos=0)
    ward.detect(b"first")
    assert station.message().qos == 1
    assert station.has_nothing_waiting()

    station.ask(wire.unsubscribe(ward.falls, "#", "never/subscribed"))
    ward.detect(b"second")
    assert station.message()[1:3] == (b"second", 0)


def test_subscribing_again_replaces_the_qos_and_unsubscribing_stops_delivery(rig, ward):
    station = rig.connect(ward.admin)
    station.subscribe(ward.falls, qos=1), station.subscribe(ward.falls, qos=0)
    ward.detect(b"first")
    assert station.message().qos == 0
    assert station.ask(wire.unsubscribe(ward.falls, packet_id=9)) == b"\xb0\x02\x00\x09"
    ward.detect_and_wait(b"second")
    assert station.has_nothing_waiting()


def test_a_clean_start_discards_the_session_and_a_clean_session_leaves_nothing(rig, ward):
    rig.connect(ward.admin, **KEPT).subscribe(ward.falls)
    clean = rig.connect(ward.admin, client_id="station")
    ward.detect_and_wait(b"fall")
    assert clean.has_nothing_waiting()
    clean.subscribe("#")
    clean.leave()
    amqtt = rig.shared.sessions._brokers[ward.id]
    assert not (amqtt.sessions or amqtt.subscriptions or amqtt._index)
    rig.connect(ward.admin, wire.ACCEPTED, **KEPT)


def test_an_empty_retained_message_clears_the_topic(rig, ward):
    ward.command("gw-1", b"policy", retain=True)
    ward.command("gw-1", b"", retain=True)
    device = rig.connect(ward.gateway)
    assert device.subscribe("#") == [1]
    assert device.has_nothing_waiting()


def test_only_a_window_of_messages_is_in_flight(own_broker):
    rig, ward = own_broker(in_flight_max=2)
    station = rig.connect(ward.admin)
    station.subscribe(ward.falls)
    ward.detect_and_wait(b"1", b"2", b"3")
    first, _ = station.message(acknowledge=False), station.message(acknowledge=False)
    assert station.send(wire.puback(999)).has_nothing_waiting()
    assert station.send(wire.puback(first.packet_id)).message().payload == b"3"


def test_an_absent_subscriber_keeps_the_newest_and_the_drops_are_counted(own_broker):
    rig, ward = own_broker(queued_messages_max=3)
    station = rig.connect(ward.admin, **KEPT)
    station.subscribe(ward.falls)
    station.leave()
    dropped_before = count(metrics.deliveries_dropped)
    ward.detect_and_wait(*(b"%d" % number for number in range(10)))
    assert count(metrics.deliveries_dropped) - dropped_before == 7
    station = rig.connect(ward.admin, wire.RESUMED, **KEPT)
    assert [station.message().payload for _ in range(3)] == [b"7", b"8", b"9"]


def test_an_abandoned_session_expires_and_a_connected_one_does_not(own_broker):
    rig, ward = own_broker(session_expiry_s=0.1)
    present, absent = (rig.connect(ward.admin, client_id=name, clean=False) for name in ("present", "absent"))
    present.subscribe(ward.falls), absent.subscribe(ward.falls)
    absent.leave()
    wait_until(lambda: len(rig.shared.sessions._brokers[ward.id].sessions) == 1)
    rig.connect(ward.admin, wire.ACCEPTED, client_id="absent", clean=False)
    rig.connect(ward.admin, wire.RESUMED, client_id="present", clean=False)


def test_an_identity_that_leaves_too_many_sessions_loses_only_its_own_oldest(own_broker):
    rig, ward = own_broker(absent_sessions_max=2)
    rig.connect(ward.gateway, **KEPT).leave()
    for name in "abc":
        rig.connect(ward.admin, client_id=name, clean=False).leave()
    for name, answer in (("a", wire.ACCEPTED), ("b", wire.RESUMED), ("c", wire.RESUMED)):
        rig.connect(ward.admin, answer, client_id=name, clean=False)
    rig.connect(ward.gateway, wire.RESUMED, **KEPT)


def test_subscriptions_are_limited_in_number_and_length(rig, ward):
    station = rig.connect(ward.admin)
    assert station.subscribe(ward.falls + "x" * 512) == [REFUSED]
    assert station.subscribe(*(f"{ward.falls}{number}" for number in range(1000))) == [1] * 1000
    assert station.subscribe(ward.falls, f"{ward.falls}0") == [REFUSED, 1]


def test_a_restart_publishes_from_the_stored_cursor(own_broker):
    rig, ward = own_broker()
    ward.detect_and_wait(b"before")
    rig.stop()
    ward.detect(b"meanwhile", b"meanwhile")
    published_before = count(metrics.events_published)
    rig.start().stop()
    assert count(metrics.events_published) - published_before == 2


@pytest.mark.parametrize("content", ["", '{"format": 1, "cursor": 999999}'])
def test_a_damaged_or_foreign_cursor_does_not_hide_new_events(own_broker, content):
    rig, ward = own_broker()
    rig.stop()
    (rig.settings.folder("broker") / "published.json").write_text(content)
    station = rig.start().paho(ward.admin).subscribe(ward.falls)
    ward.detect(b"fall")
    assert station.receive().payload == b"fall"


def test_a_cursor_from_a_newer_release_is_refused(rig, tmp_path):
    path = tmp_path / "published.json"
    path.write_text('{"format": 2}')
    with pytest.raises(SetupError, match="newer release"):
        EventFeed(rig.database, path, None, None)


def test_packets_behind_a_subscribe_in_the_same_write_keep_their_order(rig, ward):
    device = rig.connect(ward.gateway)
    device.send(wire.subscribe(("#", 1)), wire.unsubscribe("#", packet_id=2), wire.publish(ward.raw, b"72", 1, 3))
    assert [device.read() for _ in range(3)] == [b"\x90\x03\x00\x01\x01", b"\xb0\x02\x00\x02", wire.puback(3)]
