import json
import os

import pytest
from typer.testing import CliRunner

from cepaas.cli import app


class Terminal:
    """Runs `cepaas` in this process."""

    def __call__(self, *arguments, input=None, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def error(self, *arguments, **options):
        return self(*arguments, status=1, **options).stderr


@pytest.fixture
def cepaas(tmp_path, monkeypatch):
    """Logged in nowhere."""
    for name in [name for name in os.environ if name.startswith("CEPAAS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)
    return Terminal()


@pytest.fixture
def admin(cepaas, tenant, monkeypatch):
    monkeypatch.setenv("CEPAAS_URL", tenant.server.url)
    monkeypatch.setenv("CEPAAS_TOKEN", tenant.token)
    return cepaas
