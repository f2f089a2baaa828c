"""Users on a whole server, with an independent MQTT client."""

from contextlib import closing

import pytest

from tests.core.harness import PASSWORD, SOURCE
from tests.support import wait_until


def sign_in(tenant, role):
    user = {"name": "ann", "role": role, "password": PASSWORD}
    tenant.http.post(f"{tenant.path}/users", json=user).raise_for_status()
    body = {"organisation": tenant.id, "user": "ann", "password": PASSWORD}
    return tenant.http.post("/api/v1/sign-in", json=body).raise_for_status().json()["token"]


def test_a_clinician_gets_events_with_their_token_but_not_with_their_password(tenant):
    tenant.deploy("fast", SOURCE)
    client = tenant.connect("ann", sign_in(tenant, "clinician")).subscribe(f"{tenant.id}/complex/#")
    tenant.post("HR", {"patient": "p1", "value": 130})
    assert client.events(1)[0]["data"] == {"patient": "p1"}
    with pytest.raises(PermissionError):
        tenant.connect("ann", PASSWORD)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PATCH", "{T}/users/ann", {"role": "viewer"}),
        ("DELETE", "{T}/users/ann", None),
        ("POST", "{T}/users/ann/password-reset", None),
        ("POST", "{T}/suspend", None),
        ("POST", "/api/v1/sign-out", None),
    ],
)
def test_losing_access_ends_a_live_connection(server, tenant, method, path, body):
    token = sign_in(tenant, "clinician")
    client = tenant.connect("ann", token).subscribe(f"{tenant.id}/complex/#")
    with closing(server.client(server.admin_token if "{T}" in path else token)) as http:
        http.request(method, path.format(T=tenant.path), json=body).raise_for_status()
    wait_until(lambda: not client.paho.is_connected(), "the connection to end")
    with pytest.raises(PermissionError):
        tenant.connect("ann", token)
