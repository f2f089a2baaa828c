import re
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest

from tests.support import require

FILES = files("cepaas_dashboards") / "prometheus"


@pytest.fixture
def promtool(tmp_path):
    """Runs in a copy of the files, with a token beside them as an operator would put it."""
    program = require("promtool", "prometheus")
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "metrics-token").write_text("token")

    def run(*arguments, text=""):
        result = subprocess.run([program, *arguments], cwd=tmp_path, input=text, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_prometheus_accepts_the_settings_and_finds_the_rules(promtool):
    assert re.search(r"[1-9]\d* rules found", promtool("check", "config", "prometheus.yml"))


def test_each_alert_fires_when_it_should_and_only_then(promtool, tmp_path):
    cases = Path(shutil.copy(Path(__file__).with_name("alert_cases.yml"), tmp_path))
    assert "SUCCESS" in promtool("test", "rules", cases.name)
    for alert in re.findall(r"alert: (\w+)", (FILES / "alerts.yml").read_text()):
        assert alert in cases.read_text()


def test_the_rules_name_only_series_that_the_server_has(server):
    named = set(re.findall(r"cepaas_\w+(?:\{[^}]*\})?", (FILES / "alerts.yml").read_text()))
    served = set(server.metrics())
    assert named
    assert named <= served | {series.partition("{")[0] for series in served}
