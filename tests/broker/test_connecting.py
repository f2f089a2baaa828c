"""CONNECT and the protocol's other rules, on a live broker."""

import subprocess

import pytest

from cepaas import metrics
from tests.broker import wire
from tests.broker.rig import count
from tests.broker.wire import CLOSED
from tests.support import require, wait_until


def test_mosquitto_pub_is_told_that_version_3_1_is_not_supported(rig, ward):
    command = [require("mosquitto_pub", "mosquitto-clients"), "-h", "127.0.0.1", "-p", str(rig.port), "-V", "31"]
    command += ["-u", ward.gateway.user, "-P", ward.gateway.password, "-t", ward.raw, "-m", "72"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert result.returncode != 0
    assert "protocol version" in result.stderr.lower()


def test_a_kept_session_needs_a_client_id_of_bounded_length(rig, ward):
    rig.connect(ward.gateway, wire.refusal(2), client_id="", clean=False)
    rig.connect(ward.gateway, wire.refusal(2), client_id="x" * 257)
    rig.connect(ward.gateway, client_id="é/#" * 85)


def test_clients_without_an_id_do_not_displace_each_other(rig, ward):
    clients = [rig.connect(ward.gateway) for _ in range(3)]
    assert all(client.has_nothing_waiting() for client in clients)


def test_a_password_may_end_in_a_newline(rig, ward):
    assert rig.connect((ward.gateway.user, ward.gateway.password + "\r\n")).has_nothing_waiting()


@pytest.mark.parametrize("first", [wire.PINGREQ, wire.publish("a", b"b"), b"GET / HTTP/1.1\r\n\r\n", b"\x16\x03\x01"])
def test_the_first_packet_must_be_connect(rig, first):
    assert rig.socket().ask(first) == CLOSED


def test_a_second_connect_ends_the_connection(rig, ward):
    device = rig.connect(ward.gateway)
    assert device.ask(wire.connect(*ward.gateway)) == CLOSED


def test_connections_are_counted_and_limited(own_broker, shared_rig):
    wait_until(lambda: not shared_rig.shared.lobby.everyone)
    rig, ward = own_broker(connections_max=2)
    before = count(metrics.connections)
    first, _ = rig.connect(ward.gateway), rig.connect(ward.gateway)
    assert count(metrics.connections) == before + 2
    rig.connect(ward.gateway, wire.refusal(3)).close()
    first.close()
    wait_until(lambda: count(metrics.connections) == before + 1)
    rig.connect(ward.gateway)


def test_the_oldest_stranger_makes_room_and_those_signed_in_stay(own_broker):
    rig, ward = own_broker(strangers_max=2)
    member, oldest, newer = rig.connect(ward.gateway), rig.socket(), rig.socket()
    rig.connect(ward.gateway)
    assert oldest.read() == CLOSED
    assert newer.ask(wire.connect(*ward.gateway)) == wire.ACCEPTED
    assert member.has_nothing_waiting()


def test_logins_that_share_a_batch_each_get_their_own_answer(rig, ward, other_ward):
    logins = [(ward, ward.gateway), (None, (ward.gateway.user, "wrong")), (other_ward, other_ward.gateway)] * 50
    clients = [rig.socket() for _ in logins]
    for client, (_, login) in zip(clients, logins, strict=True):
        client.send(wire.connect(*login))
    for client, (tenant, _) in zip(clients, logins, strict=True):
        assert client.read() == (wire.ACCEPTED if tenant else wire.refusal(4))
        if tenant:
            assert client.subscribe(f"{tenant.id}/cmd/gw-1") == [1]
