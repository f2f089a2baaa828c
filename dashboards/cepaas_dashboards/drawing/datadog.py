"""The panels as a Datadog dashboard."""

from typing import Any

from cepaas.metrics.instruments import Instrument
from cepaas_dashboards.drawing.panels import DESCRIPTION, SECTIONS, TITLE
from cepaas_dashboards.drawing.shapes import COLUMNS, Line, Panel, Percentile, Unit

_SCOPE = ("env", "host")  # the agent adds these tags
_UNITS: dict[Unit, dict[str, str]] = {
    "seconds": {"unit_name": "second"},
    "bytes": {"unit_name": "byte"},
    "bytes per second": {"unit_name": "byte", "per_unit_name": "second"},
    "per second": {"unit_name": "event", "per_unit_name": "second"},
    "fraction": {"unit_name": "fraction"},
}


def dashboard() -> dict[str, Any]:
    groups, top = [], 0
    for section in SECTIONS:
        height, draw = (2, _number) if section.is_headline else (3, _chart)
        widgets = [
            {"definition": draw(panel), "layout": {"x": column, "y": row * height, "width": width, "height": height}}
            for panel, column, row, width in section.placed()
        ]
        group = {"type": "group", "layout_type": "ordered", "title": section.title, "widgets": widgets}
        group_height = 1 + widgets[-1]["layout"]["y"] + height
        groups.append({"definition": group, "layout": {"x": 0, "y": top, "width": COLUMNS, "height": group_height}})
        top += group_height
    return {
        "title": TITLE,
        "description": DESCRIPTION,
        "layout_type": "ordered",
        "reflow_type": "fixed",
        "template_variables": [{"name": tag, "prefix": tag, "defaults": ["*"]} for tag in _SCOPE],
        "widgets": groups,
    }


def _number(panel: Panel) -> dict[str, Any]:
    request = _request(panel, "scalar")
    for query, line in zip(request["queries"], panel.lines, strict=True):
        query["aggregator"] = "percentile" if isinstance(line, Percentile) else "last"
    if panel.healthy:
        comparator, limit = panel.healthy
        request["conditional_formats"] = [
            {"comparator": comparator, "value": limit, "palette": "green_on_white"},
            {"comparator": {"<=": ">", ">=": "<"}[comparator], "value": limit, "palette": "white_on_red"},
        ]
    precision = 0 if panel.unit == "count" else 1
    return {
        "type": "query_value",
        "title": panel.title,
        "autoscale": True,
        "precision": precision,
        "requests": [request],
    }


def _chart(panel: Panel) -> dict[str, Any]:
    is_tally = any(isinstance(line, Line) and line.lately for line in panel.lines)
    request = _request(panel, "timeseries") | {"display_type": "bars" if is_tally else "line"}
    return {"type": "timeseries", "title": panel.title, "show_legend": True, "requests": [request]}


def _request(panel: Panel, response_format: str) -> dict[str, Any]:
    queries: list[dict[str, str]] = []

    def named(query: str) -> str:
        queries.append({"data_source": "metrics", "name": f"query{len(queries) + 1}", "query": query})
        return queries[-1]["name"]

    formulas = []
    for line in panel.lines:
        if isinstance(line, Percentile):
            text = named(f"{line.name}:{line.metric.datadog_name}{_scope(None)}")
        else:
            text = " / ".join(named(_sum(line, metric)) for metric in (line.metric, line.over) if metric)
            text = f"top({text}, {line.top}, 'mean', 'desc')" if line.top and not line.over else text
        formula: dict[str, Any] = {"formula": text} | ({"alias": line.name} if line.name else {})
        if panel.unit in _UNITS:
            formula["number_format"] = {"unit": {"type": "canonical_unit", **_UNITS[panel.unit]}}
        formulas.append(formula)
    return {"response_format": response_format, "queries": queries, "formulas": formulas}


def _sum(line: Line, metric: Instrument) -> str:
    query = f"sum:{metric.datadog_name}{_scope(line.where)}" + (f" by {{{','.join(line.by)}}}" if line.by else "")
    if metric.kind == "counter":
        return query + (".as_count()" if line.lately or line.over else ".as_rate()")
    return query


def _scope(where: tuple[str, str] | None) -> str:
    return "{" + ",".join([*(f"${tag}" for tag in _SCOPE), *([":".join(where)] if where else [])]) + "}"
