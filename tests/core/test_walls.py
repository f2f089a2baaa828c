"""Every route, as everybody. The table is independent of the code, and a route missing from it fails a test."""

import pytest

from tests.core.harness import METRICS, OPERATOR, SOURCE, Ward, problem

T = "/api/v1/tenants/{tenant}"
MANAGERS = {"operator", "admin"}
READERS = MANAGERS | {"clinician", "assistant", "viewer"}
PUBLIC = {("GET", "/healthz"), ("GET", "/readyz"), ("POST", "/oauth/token")}
ROUTES = {
    ("GET", "/metrics"): ({"operator", "metrics"}, None),
    ("POST", "/api/v1/operator-token"): ({"operator"}, None),
    ("GET", "/api/v1/tenants"): ({"operator"}, None),
    ("POST", "/api/v1/tenants"): ({"operator"}, {"id": "made-by-the-walk"}),
    ("GET", T): (READERS, None),
    ("DELETE", T): ({"operator"}, None),
    ("GET", T + "/api-keys"): (MANAGERS, None),
    ("POST", T + "/api-keys"): (MANAGERS, {"name": "new", "role": "admin"}),
    ("GET", T + "/api-keys/{key}"): (MANAGERS, None),
    ("DELETE", T + "/api-keys/{key}"): (MANAGERS, None),
    ("GET", T + "/devices"): (READERS, None),
    ("POST", T + "/devices"): (MANAGERS, {"id": "new"}),
    ("GET", T + "/devices/{device}"): (READERS, None),
    ("DELETE", T + "/devices/{device}"): (MANAGERS, None),
    ("GET", T + "/apps"): (READERS, None),
    ("GET", T + "/apps/{name}"): (READERS, None),
    ("PUT", T + "/apps/{name}"): (MANAGERS, {"source": SOURCE + "\n"}),
    ("DELETE", T + "/apps/{name}"): (MANAGERS, None),
    ("POST", T + "/streams/{stream}"): (MANAGERS | {"device"}, {"value": 1}),
    ("GET", T + "/events"): (READERS, None),
    ("GET", T + "/dead-letters"): (READERS, None),
}
every_route = pytest.mark.parametrize(("method", "template"), ROUTES)


class FullWard(Ward):
    """It has one of everything, and a token for each role."""

    def __init__(self, core):
        super().__init__(core)
        keys = {role: self.key(role) for role in ("clinician", "assistant", "viewer")}
        self.device = self.enroll()
        self.deploy().raise_for_status()
        self.tokens = {role: key["token"] for role, key in keys.items()}
        self.tokens |= {"admin": self.token, "device": self.access_token(self.device)}
        self.names = {"tenant": self.id, "key": keys["viewer"]["id"], "device": "gw-1", "name": "fast", "stream": "HR"}

    def visit(self, method, template, token, **names):
        return self.core.call(method, template.format(**self.names | names), token, json=ROUTES[method, template][1])

    def contents(self):
        return [self.items(path) for path in ("/api-keys", "/devices", "/apps")], self.log()


@pytest.fixture(scope="module")
def victim(core):
    ward = FullWard(core)
    before = ward.contents()
    yield ward
    assert ward.contents() == before


@pytest.fixture(scope="module")
def neighbour(core):
    return FullWard(core)


@pytest.fixture(scope="module")
def operations(core):
    paths = core.client.get("/openapi.json").json()["paths"]
    return {(method.upper(), path): operation for path in paths for method, operation in paths[path].items()}


def test_the_table_has_every_route(operations):
    assert operations.keys() == ROUTES.keys() | PUBLIC


@every_route
def test_a_stranger_gets_401(victim, operations, method, template):
    for token in (None, "guess", victim.token[:-1], victim.device["client_secret"]):
        response = victim.visit(method, template, token)
        problem(response, 401)
        assert response.headers["www-authenticate"].startswith("Bearer")
    assert "401" in operations[method, template]["responses"]


@every_route
def test_a_role_without_the_right_gets_403(victim, operations, method, template):
    tokens = victim.tokens if "{tenant}" in template else victim.tokens | {"metrics": METRICS}
    for role in tokens.keys() - ROUTES[method, template][0]:
        assert role in problem(victim.visit(method, template, tokens[role]), 403)["detail"]
    assert "403" in operations[method, template]["responses"]


@pytest.mark.parametrize(("method", "template"), [route for route in ROUTES if "{tenant}" in route[1]])
def test_another_tenant_is_told_the_same_as_of_one_that_does_not_exist(victim, neighbour, operations, method, template):
    absent = problem(victim.visit(method, template, OPERATOR, tenant="nobody"), 404)
    for token in [*neighbour.tokens.values(), METRICS]:
        details = problem(victim.visit(method, template, token), 404)
        assert details | {"detail": details["detail"].replace(victim.id, "nobody")} == absent
    assert "404" in operations[method, template]["responses"]


@every_route
def test_a_role_with_the_right_gets_what_is_documented(core, victim, operations, method, template):
    for role in ROUTES[method, template][0]:
        ward = victim if method == "GET" else FullWard(core)
        response = ward.visit(method, template, {"operator": OPERATOR, "metrics": METRICS, **ward.tokens}[role])
        assert response.is_success, (role, response.text)
        assert response.headers["cache-control"] == "no-store"
        content = operations[method, template]["responses"][str(response.status_code)].get("content", {})
        assert list(content) == ([response.headers["content-type"].split(";")[0]] if response.content else [])


def test_a_neighbours_key_cannot_be_reached_through_ones_own_tenant(victim, neighbour):
    for method in ("GET", "DELETE"):
        problem(neighbour.call(method, f"/api-keys/{victim.names['key']}"), 404)


def test_the_same_names_in_two_tenants_are_different_things(core, victim):
    ward = FullWard(core)
    for path in ("/devices/gw-1", "/apps/fast"):
        ward.call("DELETE", path).raise_for_status()
        problem(ward.call("GET", path), 404)
        assert victim.call("GET", path).status_code == 200


def test_access_is_decided_before_the_body_is_read(core, victim, neighbour):
    for token, status in [(None, 401), (neighbour.token, 404), (victim.tokens["viewer"], 403)]:
        problem(core.call("POST", f"{victim.path}/devices", token, content=b"{" * 2_000_000), status)
