"""The broker inside `cepaas serve`, with credentials from the real API."""

from tests.support import wait_until


def test_a_reading_reaches_the_engine_and_deleting_its_device_ends_the_connection(tenant):
    device = tenant.device("gw-1")
    device.publish(f"{tenant.id}/raw/gw-1/HR", b"not a reading")
    assert tenant.wait_for(1, "dead-letters")[0]["device"] == "gw-1"

    tenant.http.delete(f"{tenant.path}/devices/gw-1").raise_for_status()
    wait_until(lambda: not device.paho.is_connected(), "the connection to end")
    assert tenant.server.metrics()["cepaas_mqtt_connections_dropped_total"] >= 1
