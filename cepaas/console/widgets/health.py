"""What is wrong with the server, wherever its silence could be taken for calm."""

from cepaas.console.api import Json
from cepaas.console.widgets import blocks


def draw_troubles(health: list[Json]) -> None:
    for part in health:
        if part["detail"]:
            blocks.notice(part["detail"], "bad" if part["state"] == "down" else "warn")
