import pytest
from sqlalchemy import select, update

from cepaas.core.policies import service
from cepaas.store.database import StoreError
from cepaas.store.models.policies import PolicyVersion
from cepaas.store.policies import regime
from tests.core.harness import problem
from tests.support import wait_until

WIFI = {"ssid": "Ward", "secret": "correct horse"}


def put(ward, name, rules, **target):
    return ward.call("PUT", f"/policies/{name}", json={"rules": rules, **target})


def get(ward, path, token=None):
    return ward.call("GET", path, token).raise_for_status().json()


def report(ward, token, **settings):
    ward.call("POST", "/check-ins", token, json={"settings": settings}).raise_for_status()
    return status(ward)


def status(ward):
    return get(ward, "/devices/gw-1/compliance")["status"]


@pytest.fixture
def token(ward):
    return ward.access_token(ward.enroll())


def test_each_change_is_a_version_and_the_latest_stay_readable(ward, monkeypatch):
    monkeypatch.setattr(service, "VERSIONS_KEPT_MAX", 2)
    answers = [put(ward, "base", {"connections_max": count}) for count in (1, 1, 2, 3)]
    assert [(each.status_code, each.json()["version"]) for each in answers] == [(201, 1), (200, 1), (200, 2), (200, 3)]
    assert [each["version"] for each in ward.items("/policies/base/versions")] == [2, 3]
    assert get(ward, "/policies/base/versions/2")["rules"] == {"connections_max": 2}
    assert "2 to 3" in problem(ward.call("GET", "/policies/base/versions/1"), 404)["detail"]
    assert ward.items("/policies") == [get(ward, "/policies/base")] == [answers[-1].json()]
    ward.call("DELETE", "/policies/base").raise_for_status()
    assert ward.items("/policies") == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"rules": {"require_tsl": True}}, "require_tsl"),
        ({"rules": {"qos": []}}, "qos"),
        ({"rules": {"rate": {"messages_per_second": 0}}}, "messages_per_second"),
        ({"rules": {"streams": ["#"]}}, "streams"),
        ({"rules": {}, "group": "icu", "device": "gw-1"}, "not both"),
        ({"rules": {"wifi": {"ssid": "Ward", "secret": "********"}}}, "has none"),
    ],
)
def test_a_mistake_is_named(ward, body, cause):
    assert cause in problem(ward.call("PUT", "/policies/p", json=body), 422)["detail"]


def test_policies_are_limited_in_number_and_size(ward, monkeypatch):
    monkeypatch.setattr(service, "POLICIES_PER_TENANT_MAX", 1)
    problem(put(ward, "one", {"streams": ["s" * 200] * 400}), 413)
    put(ward, "one", {}).raise_for_status()
    problem(put(ward, "two", {}), 409)
    put(ward, "one", {"qos": [1]}).raise_for_status()


def test_the_effective_policy_says_where_each_rule_comes_from(ward, other_ward, token):
    ward.call("PATCH", "/devices/gw-1", json={"groups": ["icu", "night"]}).raise_for_status()
    put(other_ward, "theirs", {"require_tls": True}, device="gw-1")
    put(ward, "base", {"qos": [1], "streams": ["HR"], "sampling_hz": 1})
    put(ward, "icu", {"sampling_hz": 125}, group="icu")
    put(ward, "night", {"sampling_hz": 10}, group="night", priority=1)
    put(ward, "mine", {"streams": None}, device="gw-1")
    effective = get(ward, "/devices/gw-1/policy")
    assert effective["rules"] == {"qos": [1], "streams": None, "sampling_hz": 10}
    sources = {rule: (each["policy"], each["level"]) for rule, each in effective["sources"].items()}
    assert sources == {"qos": ("base", "tenant"), "streams": ("mine", "device"), "sampling_hz": ("night", "group")}


def test_only_the_device_sees_a_secret(core, ward, token):
    shown = put(ward, "net", {"wifi": WIFI}).json()["rules"]
    assert put(ward, "net", shown).json()["version"] == 1
    put(ward, "net", shown | {"sampling_hz": 5}).raise_for_status()
    own = get(ward, "/own-policy", token)
    assert own["rules"]["wifi"] == WIFI | {"security": "wpa2"}
    for path in ("/policies", "/policies/net/versions", "/devices/gw-1/policy", "/audit"):
        assert "horse" not in str(get(ward, path))
    problem(ward.call("GET", "/own-policy"), 403)
    with core.database.read() as session:
        assert "horse" not in str(session.execute(select(PolicyVersion.__table__)).all())

    put(ward, "net", {"wifi": WIFI | {"secret": "another"}, "sampling_hz": 5})
    assert get(ward, "/own-policy", token)["id"] != own["id"]


def test_a_policy_from_a_newer_release_is_not_guessed_at(core, ward):
    put(ward, "base", {})
    with core.database.write() as session:
        session.execute(update(PolicyVersion).filter_by(tenant=ward.id).values(format_version=2))
        with pytest.raises(StoreError, match="newer release"):
            regime(session, ward.id)
        session.execute(update(PolicyVersion).filter_by(tenant=ward.id).values(format_version=1))


@pytest.mark.parametrize(
    ("rules", "code", "cause"),
    [
        ({"streams": ["RR"]}, 403, "RR"),
        ({"payload_bytes_max": 1}, 413, "1 bytes"),
        ({"qos": [2]}, 403, "QoS 2"),
        ({"require_tls": True}, 403, "TLS"),
        ({"credentials": ["certificate"]}, 403, "certificate"),
    ],
)
def test_http_is_held_to_the_policy(ward, token, rules, code, cause):
    put(ward, "base", rules)
    assert cause in problem(ward.call("POST", "/streams/HR", token, content=b"{}"), code)["detail"]
    assert ward.log() == []
    ward.call("DELETE", "/policies/base")
    ward.call("POST", "/streams/HR", token, content=b"{}").raise_for_status()


def test_https_satisfies_a_policy_that_requires_tls(core, ward, token):
    put(ward, "base", {"require_tls": True})
    problem(ward.call("POST", "/check-ins", token, json={}), 403)
    core.call("POST", f"https://testserver{ward.path}/streams/HR", token, content=b"{}").raise_for_status()


def test_a_sender_over_its_rate_waits_a_little_and_is_then_told_when_to_return(ward, token):
    def send():
        return ward.call("POST", "/streams/HR", token, content=b"{}")

    put(ward, "base", {"rate": {"messages_per_second": 20, "burst": 1}})
    assert [send().status_code for _ in range(4)] == [204] * 4
    put(ward, "base", {"rate": {"messages_per_second": 0.01}})
    send().raise_for_status()
    for refused in (send(), send()):
        problem(refused, 429)
        assert 1 < int(refused.headers["retry-after"]) <= 100
    assert len(ward.log()) == 5


def test_a_policy_warns_then_suspends_and_the_device_comes_back(ward, token):
    put(ward, "base", {"require_encryption": True, "blocked_applications": ["game"]})
    assert status(ward) == "unknown"
    assert report(ward, token, encrypted=True, applications=["game"]) == "noncompliant"
    (listed,) = ward.items("/compliance", compliant=False)
    assert listed["reasons"] == [{"rule": "blocked_applications", "detail": "it has game: blocked"}]
    ward.call("POST", "/streams/HR", token, content=b"{}").raise_for_status()

    put(ward, "strict", {"on_violation": "suspend"})
    wait_until(lambda: status(ward) == "suspended", "the suspension")
    problem(ward.call("POST", "/streams/HR", token, content=b"{}"), 403)
    assert get(ward, "/own-policy", token)["rules"]["blocked_applications"] == ["game"]

    assert report(ward, token, applications=[]) == "compliant"
    ward.call("POST", "/streams/HR", token, content=b"{}").raise_for_status()
    actions = [each["action"] for each in ward.items("/audit", target="devices/gw-1") if each["actor_kind"] == "policy"]
    assert actions == ["warn_device", "suspend_device", "resume_device"]


def test_a_new_rule_suspends_nobody_who_has_not_reported_since_and_lifting_it_resumes(ward, token):
    assert report(ward, token, encrypted=False) == "compliant"
    put(ward, "base", {"require_encryption": True, "on_violation": "suspend"})
    wait_until(lambda: status(ward) != "compliant", "the review")
    assert status(ward) == "noncompliant"
    assert report(ward, token, encrypted=False) == "suspended"
    ward.call("DELETE", "/policies/base")
    wait_until(lambda: status(ward) == "compliant", "the review")
    ward.call("POST", "/streams/HR", token, content=b"{}").raise_for_status()


def test_grace_runs_out_without_another_report(ward, token):
    put(ward, "base", {"require_encryption": True, "on_violation": "suspend", "grace_seconds": 3600})
    assert report(ward, token, encrypted=False) == "noncompliant"
    assert get(ward, "/devices/gw-1/compliance")["suspends"]
    put(ward, "base", {"require_encryption": True, "on_violation": "suspend", "grace_seconds": 1})
    wait_until(lambda: status(ward) == "suspended", "the suspension")


def test_complying_does_not_lift_an_admins_suspension(ward, token):
    put(ward, "base", {"require_encryption": True, "on_violation": "suspend"})
    report(ward, token, encrypted=False)
    ward.call("POST", "/devices/gw-1/suspend").raise_for_status()
    assert report(ward, token, encrypted=True) == "compliant"
    problem(ward.call("POST", "/streams/HR", token, content=b"{}"), 403)
    problem(ward.call("GET", "/own-policy", token), 403)
