"""One list of panels, drawn for Grafana and for Datadog. `python -m cepaas_dashboards.drawing` rewrites both files."""

import json

from cepaas_dashboards.drawing import datadog, grafana


def drawn() -> dict[str, str]:
    dashboards = {"grafana/dashboards/cepaas.json": grafana.dashboard(), "datadog/dashboard.json": datadog.dashboard()}
    return {path: json.dumps(dashboard, indent=2, ensure_ascii=False) + "\n" for path, dashboard in dashboards.items()}
