import base64
import hashlib
import re

import pytest

from tests.core.harness import PASSWORD
from tests.enrollment.steps import PIN, Gadget, outcome

MARKUP = "<script>alert(1)</script>"


def sign_in(core, ward, gadget, headers=None, **changes):
    form = {"user_code": gadget.codes["user_code"], "organisation": ward.id, "user": "ann", "password": PASSWORD}
    return core.client.post("/device", data=form | changes, headers=headers)


def decide(core, page, **form):
    ticket = re.search(r'name="ticket" value="(\w+)"', page.text)[1]
    return core.client.post("/device", data={"ticket": ticket, **form})


def test_the_link_opens_a_closed_page_with_the_code_filled_in(core):
    codes = Gadget(core.client).codes
    page = core.client.get(codes["verification_uri_complete"])
    assert f'value="{codes["user_code"]}"' in page.text
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    style = re.search(rb"<style>(.*)</style>", page.content, re.DOTALL)[1]
    assert base64.b64encode(hashlib.sha256(style).digest()).decode() in page.headers["content-security-policy"]
    assert core.client.get(codes["qr_code_uri"]).headers["content-type"] == "image/svg+xml"


def test_an_owner_corrects_mistakes_and_enrolls(core, ward, ann):
    ward.call("POST", "/agreements", json={"text": MARKUP}).raise_for_status()
    gadget = Gadget(core.client, client_id="bedside-app", hardware_id=MARKUP)
    wrong = sign_in(core, ward, gadget, user=f'">{MARKUP}')
    assert (wrong.status_code, 'role="alert"' in wrong.text, PASSWORD in wrong.text) == (401, True, False)
    page = sign_in(core, ward, gadget)
    assert page.text.count("&lt;script&gt;") == 2
    assert "<script" not in wrong.text + page.text
    assert "set-cookie" not in page.headers
    form = {"decision": "approve", "agreement_version": "1", "ownership": "cope", "pin": PIN}
    page = decide(core, page, **form, pin_again="0000")
    assert (page.status_code, page.text.count("checked")) == (422, 2)
    assert "is enrolled" in decide(core, page, **form, pin_again=PIN).text
    assert gadget.poll()["tenant"] == ward.id
    assert decide(core, page, **form, pin_again=PIN).status_code == 404


def test_an_owner_denies(core, ward, ann):
    gadget = Gadget(core.client)
    assert "denied" in decide(core, sign_in(core, ward, gadget), decision="deny").text
    assert outcome(gadget.poll) == "access_denied"


@pytest.mark.parametrize(
    "headers", [{"Sec-Fetch-Site": "cross-site"}, {"Origin": "https://elsewhere.example"}, {"Origin": "null"}]
)
def test_another_sites_form_is_refused(core, ward, headers):
    assert sign_in(core, ward, Gadget(core.client), headers).status_code == 403
