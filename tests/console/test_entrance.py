"""What a browser gets that is a stranger's, another tenant's, or steered by another site."""

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from cepaas.console import limits
from tests.support.certificates import Authority
from tests.support.proxy import nginx

SOCKET = "/console/_nicegui_ws/socket.io/?EIO=4&transport=websocket"


@pytest.fixture
def browser(server):
    with server.client("") as client:
        del client.headers["Authorization"]
        yield client


def sign_in(browser, token, **fields):
    return browser.post("/console/sign-in", data={"token": token, **fields})


def open_socket(server, **headers):
    return connect(server.url.replace("http", "ws") + SOCKET, additional_headers=headers, proxy=None)


@pytest.mark.parametrize(
    "path", ["/", "/console/t/ward/alarms?state=open", "/console/download/ward/events/export", "/console/_nicegui_ws/"]
)
@pytest.mark.parametrize("cookie", ["", "cepaas_token=unknown", "cepaas_token=caf\xe9; cepaas_zone=../../etc/passwd"])
def test_a_stranger_is_sent_to_sign_in(browser, path, cookie):
    answer = browser.get(path, headers={b"Cookie": cookie.encode("latin-1")}, follow_redirects=True)
    assert answer.url.path == "/console/sign-in"
    assert "default-src 'self'" in answer.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/console/t/a/alarms?state=open",) * 2,
        ("//example.org/console/", "/console/"),
        ("/console/\r\nA: b", "/console/"),
    ],
)
def test_signing_in_leads_only_to_our_own_pages(browser, tenant, wanted, reached):
    answer = sign_in(browser, tenant.token, next=wanted)
    assert answer.headers["location"] == reached
    assert {"HttpOnly", "Path=/console", "SameSite=lax"} <= set(answer.headers["set-cookie"].split("; "))


def test_a_wrong_token_is_not_kept_or_shown_again(browser):
    answer = sign_in(browser, "cepaas_key_wrong")
    assert answer.status_code == 401
    assert "set-cookie" not in answer.headers and "cepaas_key_wrong" not in answer.text


def test_the_api_takes_no_cookie(browser, tenant):
    assert browser.get(f"{tenant.path}/devices", headers={"Cookie": f"cepaas_token={tenant.token}"}).status_code == 401


@pytest.mark.parametrize("header", [{"Origin": "https://example.org"}, {"Sec-Fetch-Site": "same-site"}])
def test_another_site_can_neither_post_nor_open_a_socket(browser, server, tenant, header):
    assert browser.post("/console/sign-in", data={"token": tenant.token}, headers=header).status_code == 403
    cookie = f"cepaas_token={tenant.token}"
    with open_socket(server, Cookie=cookie, Origin=server.url) as socket:
        assert "sid" in socket.recv()
    for headers in ({"Cookie": cookie, **header}, {"Origin": server.url}):
        with pytest.raises(InvalidStatus, match="403"):
            open_socket(server, **headers)


def test_the_socket_passes_through_nginx(server, tenant, tmp_path):
    authority = Authority(tmp_path)
    with nginx(tmp_path, authority, server.http_port) as url:
        headers = {"Cookie": f"cepaas_token={tenant.token}", "Origin": url}
        address, trust = url.replace("http", "ws") + SOCKET, authority.client_context()
        with connect(address, ssl=trust, additional_headers=headers, proxy=None) as socket:
            assert "sid" in socket.recv()


def test_another_tenants_pages_and_exports_are_not_there(browser, tenant, other_tenant):
    other_tenant.enroll("their-device")
    sign_in(browser, tenant.token)
    page = browser.get(f"/console/t/{other_tenant.id}/devices").text
    assert "There is no such page" in page and "their-device" not in page
    assert browser.get(f"/console/download/{other_tenant.id}/events/export").status_code == 404
    assert "attachment" in browser.get(f"/console/download/{tenant.id}/events/export").headers["content-disposition"]


def test_a_page_is_never_cached_and_takes_no_prefix_from_its_visitor(browser, tenant):
    sign_in(browser, tenant.token)
    answer = browser.get("/console/account", headers={"X-Forwarded-Prefix": "//example.org"})
    assert answer.headers["cache-control"] == "no-store"
    assert "Your account" in answer.text and "example.org" not in answer.text


def test_a_wrong_address_leads_back(browser, tenant):
    sign_in(browser, tenant.token)
    answer = browser.get("/console/nowhere")
    assert answer.status_code == 404 and 'href="/console/"' in answer.text


def test_a_long_form_is_refused_unread(browser):
    assert sign_in(browser, "x" * limits.FORM_BYTES_MAX).status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE


def test_one_users_pages_are_limited_and_anothers_still_open(browser, tenant):
    sign_in(browser, tenant.api_key("viewer"))
    statuses = [browser.get("/console/account").status_code for _ in range(limits.PAGES_PER_USER_MAX + 1)]
    assert statuses == [200] * limits.PAGES_PER_USER_MAX + [429]
    sign_in(browser, tenant.token)
    assert browser.get("/console/account").status_code == 200
