"""A large number with a few words under it, changed in place."""

from nicegui import ui

from cepaas.console.widgets.blocks import Tone

UNKNOWN = "—"

_COLOURS = {"good": "var(--good)", "warn": "var(--warn)", "bad": "var(--bad)"}


class Figure:
    def __init__(self, title: str, *, small: bool = False) -> None:
        with ui.column().classes("gap-0 min-w-0").props("role=group") as group:
            group.props["aria-label"] = title
            ui.label(title).classes("soft")
            with ui.row(wrap=False).classes("items-baseline gap-1.5"):
                size = "text-xl" if small else "text-[28px]"
                self._number = ui.label().classes(f"{size} font-medium leading-snug tabular-nums whitespace-nowrap")
                self._unit = ui.label().classes("soft whitespace-nowrap")
            self._note = ui.label().classes("soft text-xs")

    def show(self, number: str, unit: str = "", note: str = "", tone: Tone = "neutral") -> None:
        self._number.text, self._unit.text, self._note.text = number, unit, note
        self._number.style(replace=f"color: {_COLOURS.get(tone, 'inherit')}")


def rate(per_second: float | None) -> tuple[str, str]:
    """A number and its unit. A slow one is given for each minute, so that it does not look like nothing."""
    if per_second is None:
        return UNKNOWN, ""
    number, unit = (per_second * 60, "/ min") if per_second < 1 else (per_second, "/ s")
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}", unit
