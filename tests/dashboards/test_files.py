"""The files as an operator gets them, and Datadog's as its own client's models read them."""

import copy
import json
import re

import pytest
import typer
import yaml
from datadog_api_client import Configuration
from datadog_api_client.exceptions import OpenApiException
from datadog_api_client.model_utils import ModelComposed, ModelNormal, OpenApiModel, validate_and_convert_types
from datadog_api_client.v1.model.dashboard import Dashboard
from datadog_api_client.v1.model.monitor import Monitor
from typer.testing import CliRunner

from cepaas.cli.dashboards import dashboards
from cepaas_dashboards import contents
from cepaas_dashboards.drawing import drawn

FILES = contents()
DASHBOARD = json.loads(FILES["datadog/dashboard.json"])
MONITORS = [json.loads(content) for name, content in FILES.items() if name.startswith("datadog/monitors/")]


def faults(document, model):
    """The client keeps what it does not understand, so that has to be looked for."""
    try:
        return list(_misfits(validate_and_convert_types(document, (model,), ["root"], True, True, Configuration())))
    except (OpenApiException, TypeError) as error:
        return [str(error)]


def _misfits(value):
    if isinstance(value, list):
        for each in value:
            yield from _misfits(each)
    elif isinstance(value, OpenApiModel):
        if value._unparsed:
            yield f"not a {type(value).__name__}"
        elif isinstance(value, ModelComposed):
            yield from _misfits(value.get_oneof_instance())
        elif isinstance(value, ModelNormal):
            for name, part in value._data_store.items():
                yield from _misfits(part) if name in value.openapi_types else [f"unknown field {name}"]


def test_the_dashboards_are_as_their_panels_say():
    stale = [name for name, text in drawn().items() if FILES[name].decode() != text]
    assert not stale, "run python -m cepaas_dashboards.drawing"


def test_datadogs_models_accept_the_dashboard_and_the_monitors():
    assert faults(DASHBOARD, Dashboard) == []
    for monitor in MONITORS:
        assert faults(monitor, Monitor) == []
        assert monitor["options"]["thresholds"]["critical"] == float(monitor["query"].split()[-1])  # the API insists


@pytest.mark.parametrize("mistake", [{"colour": "red"}, {"display_type": "squiggle"}, {"formulas": [{"alias": "x"}]}])
def test_that_check_finds_a_mistake_deep_in_a_widget(mistake):
    group = copy.deepcopy(DASHBOARD["widgets"][1])
    group["definition"]["widgets"][0]["definition"]["requests"][0] |= mistake
    assert faults(DASHBOARD | {"widgets": [group]}, Dashboard)


def test_that_check_finds_an_unknown_option_of_a_monitor():
    assert faults(MONITORS[0] | {"options": {"notify_nodata": True}}, Monitor) == ["unknown field notify_nodata"]


def test_each_alert_has_a_monitor_as_severe():
    (group,) = yaml.safe_load(FILES["prometheus/alerts.yml"])["groups"]
    alerts = {rule["alert"].lower(): f"severity:{rule['labels']['severity']}" for rule in group["rules"]}
    assert {re.sub(r"\W", "", monitor["name"]): monitor["tags"][-1] for monitor in MONITORS} == alerts


def test_grafana_is_told_how_often_prometheus_scrapes():
    (source,) = yaml.safe_load(FILES["grafana/provisioning/datasources/cepaas.yml"])["datasources"]
    scraping = yaml.safe_load(FILES["prometheus/prometheus.yml"])["global"]
    assert source["jsonData"]["timeInterval"] == scraping["scrape_interval"]


def test_the_command_writes_every_file_and_spares_those_that_were_edited(tmp_path):
    app = typer.Typer()
    app.command()(dashboards)

    def run(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)))

    assert run(tmp_path).exit_code == run(tmp_path).exit_code == 0
    assert {name: (tmp_path / name).read_bytes() for name in FILES} == FILES
    edited = tmp_path / "prometheus/prometheus.yml"
    edited.write_text("mine")
    refused = run(tmp_path)
    assert (refused.exit_code, edited.read_text()) == (1, "mine")
    assert str(edited) in refused.output
    assert run(tmp_path, "--overwrite").exit_code == 0
    assert edited.read_bytes() == FILES["prometheus/prometheus.yml"]
    assert "error: cannot write" in run(edited).output
