"""The two ways in which the console enrolls a device."""

import json

import pytest
import segno

from cepaas.core.enrollment import limits
from tests.core.harness import PASSWORD, problem

pytestmark = [
    pytest.mark.usefixtures("cheap_hashes"),
    pytest.mark.parametrize("new_database", ["sqlite"], indirect=True, scope="session"),
]


def ask(ward):
    form = {"client_id": "app", "device_id": "phone"}
    return ward.core.call("POST", "/oauth/device_authorization", None, data=form).raise_for_status().json()


def review(ward, token, code):
    return ward.call("POST", "/device-requests/review", token, json={"user_code": code})


def approve(ward, **body):
    return ward.core.call("POST", "/api/v1/device-requests/approve", None, json=body)


def test_a_signed_in_user_takes_the_same_steps_without_a_password(ward):
    ward.call("POST", "/agreements", json={"text": "Be kind."}).raise_for_status()
    codes, token = ask(ward), ward.user_token("ann", "assistant")
    request = review(ward, token, codes["user_code"].lower().replace("-", " ")).raise_for_status().json()
    assert (request["device_id"], request["needs_pin"], request["agreement"]["text"]) == ("phone", True, "Be kind.")

    choices = {"ticket": request["ticket"], "agreement_version": 1, "ownership": "byod", "pin": "2468"}
    for left_out in ("agreement_version", "ownership", "pin"):
        problem(approve(ward, **choices | {left_out: None}), 422)
    approve(ward, **choices).raise_for_status()

    poll = {"grant_type": "urn:ietf:params:oauth:grant-type:device_code", "client_id": "app"}
    tokens = ward.core.client.post("/oauth/token", data=poll | {"device_code": codes["device_code"]}).json()
    assert (tokens["tenant"], tokens["device_id"]) == (ward.id, "phone")
    assert ward.call("GET", "/devices/phone").json()["owner"] == ward.items("/acceptances")[0]["user"] == "ann"
    (entry,) = [each for each in ward.items("/audit") if each["action"] == "approve_device"]
    assert (entry["actor"], entry["detail"]) == ("ann", "ownership=byod, agreement=1")


def test_wrong_codes_count_together_with_those_on_the_public_page_and_are_audited(ward):
    code, token = ask(ward)["user_code"], ward.user_token("ann", "clinician")
    for _ in range(limits.WRONG_CODES_MAX):
        problem(review(ward, token, "BBBB-BBBB"), 404)
    problem(review(ward, token, code), 429)
    body = {"user_code": code, "organisation": ward.id, "user": "ann", "password": PASSWORD}
    problem(ward.core.call("POST", "/api/v1/device-requests/review", None, json=body), 429)
    refusals = [each for each in ward.items("/audit") if each["action"] == "approve_device" and each["actor"] == "ann"]
    assert sum(each["count"] for each in refusals) == limits.WRONG_CODES_MAX + 2


def test_an_api_key_cannot_own_a_device(ward):
    assert "sign in as a user" in problem(review(ward, ward.token, ask(ward)["user_code"]), 403)["detail"]


def test_a_qr_code_holds_what_one_device_needs_to_register_itself(ward):
    qr_code = ward.call("POST", "/enrollment-tokens", json={"name": "one"}).raise_for_status().json()["qr_code"]
    assert qr_code["image"] == segno.make_qr(qr_code["text"], error="m").svg_data_uri(scale=4, light="white")
    held = json.loads(qr_code["text"])
    token = held.pop("token")
    assert held == {"version": 1, "http": ward.core.settings.base_url, "mqtt": "mqtt://127.0.0.1:1883"}

    enroll = [ward.core.call("POST", "/api/v1/enrollments", None, json={"token": token, "id": name}) for name in "ab"]
    assert [response.status_code for response in enroll] == [201, 401]
