from tests.core.harness import running_core
from tests.enrollment.steps import Gadget

PUBLIC_URL = "https://cep.example.org"


def test_behind_a_tls_proxy_every_address_is_the_public_one(tmp_path, monkeypatch):
    monkeypatch.setenv("CEPAAS_PUBLIC_URL", f"{PUBLIC_URL}/")
    with running_core(tmp_path) as core:
        metadata = core.client.get("/.well-known/oauth-authorization-server").json()
        codes = Gadget(core.client).codes
        routes = core.client.get("/openapi.json").json()["paths"]
        from_page = core.client.post("/device", data={"ticket": "spent"}, headers={"Origin": PUBLIC_URL})
    assert metadata["issuer"] == PUBLIC_URL
    endpoints = {url for name, url in metadata.items() if name.endswith("_endpoint")}
    assert endpoints == {PUBLIC_URL + path for path in routes if path.startswith("/oauth/")}
    assert codes["verification_uri_complete"] == f"{PUBLIC_URL}/device?user_code={codes['user_code']}"
    assert from_page.status_code == 404  # not 403: the form counts as our own
