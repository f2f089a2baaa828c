"""Devices as a phone app meets them: Paho against a real server."""

import contextlib

import pytest

from tests.support import wait_until
from tests.support.server import Server, Tenant

WATCH = """
define stream DeviceConnections (device string, event string, reason string, online bool, connections int);
from DeviceConnections select device, event, reason, online, connections insert into Seen;
"""


def shown(tenant):
    return tenant.http.get(f"{tenant.path}/devices/gw-1").raise_for_status().json()


def send(tenant, kind, **fields):
    answer = tenant.http.post(f"{tenant.path}/devices/gw-1/operations", json={"kind": kind, **fields})
    return answer.raise_for_status().json()["id"]


def wait_for_states(tenant, *states):
    wait_until(lambda: tuple(each["state"] for each in tenant.items("devices/gw-1/operations")) == states, states)


def seen(tenant, count):
    events = [event["data"] for event in tenant.wait_for(count, stream="Seen")]
    return [(each["reason"] or each["event"], each["online"]) for each in events]


def connect(tenant, device, **options):
    return tenant.connect(device["client_id"], device["client_secret"], **options)


def test_operations_wait_arrive_in_order_and_come_again_until_answered(tenant):
    device, topic = tenant.enroll("gw-1"), f"{tenant.id}/cmd/gw-1"
    ids = [send(tenant, "ring"), send(tenant, "locate")]
    phone = connect(tenant, device).subscribe(topic)
    ids.append(send(tenant, "message", arguments={"text": "Tea"}))
    received = phone.events(3)
    assert [each["id"] for each in received] == ids
    assert (received[2]["type"], received[2]["arguments"]) == ("operation", {"text": "Tea"})
    wait_for_states(tenant, "delivered", "delivered", "delivered")
    phone.publish(f"{tenant.id}/result/gw-1", {"id": ids[0], "state": "done"}, {"id": ids[2], "state": "failed"})
    wait_for_states(tenant, "done", "delivered", "failed")
    phone.close()
    assert connect(tenant, device).subscribe(topic).events(1)[0]["id"] == ids[1]


def test_an_operation_is_delivered_only_once_acknowledged_and_a_kept_session_holds_none(tenant):
    device, kept = tenant.enroll("gw-1"), {"client_id": "phone", "clean_session": False}
    phone = connect(tenant, device, **kept).subscribe(f"{tenant.id}/cmd/gw-1")
    phone.paho.manual_ack_set(True)
    wipe = send(tenant, "wipe")
    phone.receive()
    phone.close()
    wait_until(lambda: shown(tenant)["last_seen"] and not shown(tenant)["online"])
    wait_for_states(tenant, "pending")
    tenant.http.post(f"{tenant.path}/devices/gw-1/operations/{wipe}/cancel").raise_for_status()
    ring = send(tenant, "ring")
    assert connect(tenant, device, **kept).events(1)[0]["id"] == ring


def test_policy_is_pushed_on_subscribing_and_when_it_changes(tenant):
    def put(name, **policy):
        tenant.http.put(f"{tenant.path}/policies/{name}", json=policy).raise_for_status()

    put("all", rules={"payload_bytes_max": 1000})
    put("icu", group="icu", rules={"payload_bytes_max": 2000})
    phone = tenant.device().subscribe(f"{tenant.id}/cmd/gw-1")
    assert phone.events(1)[0]["policy"]["rules"]["payload_bytes_max"] == 1000
    tenant.http.patch(f"{tenant.path}/devices/gw-1", json={"groups": ["icu"]}).raise_for_status()
    assert phone.events(1)[0]["policy"]["rules"]["payload_bytes_max"] == 2000
    put("icu", group="icu", rules={"payload_bytes_max": 3000})
    assert phone.events(1)[0]["policy"]["rules"]["payload_bytes_max"] == 3000


def test_a_check_in_is_stored_when_acknowledged_and_is_no_reading(tenant):
    phone, topic = tenant.device(), f"{tenant.id}/check-in/gw-1"
    phone.publish(topic, {"battery": 80, "position": {"latitude": 45.4, "longitude": -75.7}}, {"battery": 79})
    device = shown(tenant)
    assert (device["battery"], device["position"]["latitude"], device["last_reading"]) == (79, 45.4, None)
    phone.publish(topic, {"battery": 101}, "nonsense")
    phone.publish(f"{tenant.id}/result/gw-1", {"id": "never", "state": "done"})
    reasons = [letter["reason"] for letter in tenant.wait_for(3, "dead-letters")]
    assert all(word in reason for word, reason in zip(("battery", "JSON", "never"), reasons, strict=True))
    phone.publish(f"{tenant.id}/raw/gw-1/HR", {"value": 70})
    reading = wait_until(lambda: shown(tenant)["last_reading"])
    assert (reading["stream"], reading["payload"]) == ("HR", '{"value": 70}')


def test_a_device_is_online_through_a_takeover_and_while_any_connection_lasts(tenant):
    tenant.deploy("watch", WATCH)
    device = tenant.enroll("gw-1")
    connect(tenant, device, client_id="a")
    successor, other = connect(tenant, device, client_id="a"), connect(tenant, device, client_id="b")
    successor.close()
    assert seen(tenant, 5) == [(word, True) for word in ("connected", "connected", "taken_over", "connected", "closed")]
    wait_until(lambda: shown(tenant)["online"])
    other.close()
    assert seen(tenant, 6)[5] == ("closed", False)
    wait_until(lambda: not shown(tenant)["online"])


@pytest.mark.parametrize(("method", "path"), [("POST", "/suspend"), ("DELETE", "")])
def test_losing_access_gives_an_offline_event(tenant, method, path):
    tenant.deploy("watch", WATCH)
    tenant.device()
    tenant.http.request(method, f"{tenant.path}/devices/gw-1{path}").raise_for_status()
    assert seen(tenant, 2) == [("connected", True), ("revoked", False)]


def test_nobody_can_forge_a_connection(tenant):
    tenant.deploy("watch", WATCH)
    forged = {"device": "gw-2", "event": "disconnected", "online": False}
    tenant.device().publish(f"{tenant.id}/raw/gw-1/DeviceConnections", forged)
    tenant.post("DeviceConnections", forged)
    assert all("written by the server" in letter["reason"] for letter in tenant.wait_for(2, "dead-letters"))
    assert seen(tenant, 1) == [("connected", True)]


def test_a_crash_leaves_nobody_online_and_loses_no_operation(tmp_path):
    with contextlib.closing(Server(tmp_path)) as server, contextlib.closing(Tenant(server.start())) as tenant:
        tenant.deploy("watch", WATCH)
        device = tenant.enroll("gw-1")
        connect(tenant, device)
        wait_until(lambda: shown(tenant)["online"])
        seen(tenant, 1)
        operation = send(tenant, "ring")
        server.kill()
        server.start()
        assert not shown(tenant)["online"]
        assert seen(tenant, 2) == [("connected", True), ("server_stopped", False)]
        assert connect(tenant, device).subscribe(f"{tenant.id}/cmd/gw-1").events(1)[0]["id"] == operation
