"""Monitoring files, as package data, in `prometheus/`, `grafana/` and `datadog/`. `drawing` makes both dashboards."""

from pathlib import Path

FOLDER = Path(__file__).parent


def contents() -> dict[str, bytes]:
    """Each file, by its path in this package."""
    paths = sorted(path for path in FOLDER.rglob("*") if path.suffix in (".json", ".yml"))
    return {path.relative_to(FOLDER).as_posix(): path.read_bytes() for path in paths}
