"""Against a real server over TLS, with requests-oauthlib and Paho."""

import contextlib

import httpx
import pytest
from oauthlib.oauth2 import BackendApplicationClient
from requests_oauthlib import OAuth2Session

from tests.core.harness import PASSWORD
from tests.enrollment.steps import SOFTWARE, Gadget, outcome
from tests.support import wait_until
from tests.support.certificates import Authority, key_pem, new_key, signing_request
from tests.support.mqtt import Client
from tests.support.server import Server, Tenant


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def secure_server(tmp_path_factory, authority):
    with contextlib.closing(Server(tmp_path_factory.mktemp("secure"), authority=authority)) as server:
        yield server.start()


@pytest.fixture
def ward(secure_server):
    with contextlib.closing(Tenant(secure_server)) as tenant:
        yield tenant


@pytest.fixture
def stranger(secure_server, authority):
    with httpx.Client(base_url=secure_server.url, verify=authority.client_context(), trust_env=False) as http:
        yield http


def post(ward, path, **body):
    return ward.http.post(ward.path + path, json=body).raise_for_status()


def is_dropped(client):
    return wait_until(lambda: not client.paho.is_connected(), "the connection to end")


def test_a_stock_client_finds_the_endpoints_and_uses_them(ward, stranger, authority):
    answer = stranger.get("/.well-known/oauth-authorization-server", headers={"Host": "elsewhere.example"})
    metadata, device = answer.json(), ward.enroll("gw-1")
    assert metadata["issuer"] == ward.server.url
    login = (device["client_id"], device["client_secret"])
    with OAuth2Session(client=BackendApplicationClient(device["client_id"])) as session:
        session.trust_env, session.verify = False, str(authority.path)
        token = session.fetch_token(metadata["token_endpoint"], auth=login, verify=session.verify)["access_token"]
        assert session.post(f"{ward.server.url}{ward.path}/streams/HR", json={"value": 1}).status_code == 204
    client = ward.connect("anybody", token)
    assert stranger.post(metadata["introspection_endpoint"], data={"token": token}, auth=login).json()["active"]
    stranger.post(metadata["revocation_endpoint"], data={"token": token}, auth=login).raise_for_status()
    assert is_dropped(client)


def test_reuse_of_a_refresh_token_ends_the_connection(ward, stranger, authority):
    post(ward, "/users", name="ann", role="patient", password=PASSWORD)
    gadget = Gadget(stranger).approve(ward.id)
    first = gadget.poll()
    with OAuth2Session(SOFTWARE, token=first) as session:
        session.trust_env = False
        second = session.refresh_token(f"{ward.server.url}/oauth/token", verify=str(authority.path))
    client = ward.connect("anybody", second["access_token"])
    client.publish(f"{second['tenant']}/raw/{second['device_id']}/HR", {"value": 1})
    assert outcome(gadget.refresh, first) == "invalid_grant"
    assert is_dropped(client)


def test_suspension_and_the_end_of_an_overlap_end_connections(ward):
    suspended, rotated, bystander = (ward.device(name) for name in "abc")
    post(ward, "/devices/a/suspend")
    post(ward, "/devices/b/secrets", overlap_seconds=1)
    assert is_dropped(suspended)
    assert is_dropped(rotated)
    bystander.publish(f"{ward.id}/raw/c/HR", {"value": 1})


def test_a_certificate_logs_in_until_it_is_revoked(ward, authority, tmp_path):
    ward.enroll("gw-1")
    key, context = new_key(), authority.client_context()
    issued = post(ward, "/devices/gw-1/certificates", csr=signing_request(key)).json()
    (tmp_path / "device.pem").write_bytes(issued["certificate"].encode() + key_pem(key))
    context.load_cert_chain(tmp_path / "device.pem")
    with contextlib.closing(Client(ward.server.mqtt_port, None, None, tls=context)) as client:
        client.publish(f"{ward.id}/raw/gw-1/HR", {"value": 1})
        ward.http.delete(f"{ward.path}/devices/gw-1/credentials/{issued['id']}").raise_for_status()
        assert is_dropped(client)
