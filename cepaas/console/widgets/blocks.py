"""Headings, panels, buttons and the other small parts."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Literal

from nicegui import html, ui
from nicegui.elements.mixins.text_element import TextElement

from cepaas.console.api import Refused

Tone = Literal["neutral", "info", "good", "warn", "bad"]
Action = Callable[[], object]  # may be async


def text(tag: str, content: str) -> TextElement:
    return TextElement(tag=tag, text=content)


def heading(title: str, about: str = "", back: tuple[str, str] | None = None) -> ui.row:
    """A page's title, under a link `back` if it has one. Buttons go in the row that it returns."""
    with ui.row().classes("w-full items-end justify-between gap-3"):
        with ui.column().classes("gap-0 min-w-0"):
            if back:
                ui.link(f"← {back[0]}", back[1])
            text("h1", title)
            if about:
                ui.label(about).classes("soft")
        return ui.row().classes("items-center gap-2")


@contextmanager
def panel(title: str = "") -> Iterator[ui.row]:
    """Buttons go in the row that it gives."""
    with html.section().classes("panel"):
        with ui.row().classes("w-full items-center justify-between gap-2") as head:
            text("h2", title)
            actions = ui.row().classes("items-center gap-2")
        if not title:
            head.delete()
        yield actions


def facts(pairs: Mapping[str, object]) -> None:
    """Those that are None or empty are left out."""
    with ui.element("dl").classes("facts"):
        for name, value in pairs.items():
            if value not in (None, ""):
                text("dt", name)
                text("dd", str(value))


def verbatim(content: str) -> TextElement:
    """With its spaces and line breaks. It takes the focus, so that keys can scroll it."""
    shape = "mono whitespace-pre-wrap overflow-auto m-0 p-3 rounded-lg bg-[var(--raised)]"
    return text("pre", content).classes(shape).props("tabindex=0")


def pill(label: str, tone: Tone = "neutral") -> ui.label:
    return ui.label(label).classes(f"pill tone-{tone}")


def notice(message: str, tone: Tone = "info") -> ui.label:
    return ui.label(message).classes(f"notice tone-{tone}").props(f"role={'alert' if tone == 'bad' else 'status'}")


def empty(icon: str, title: str, next_step: str) -> ui.element:
    """In place of what is not there. A button for the next step can go in it."""
    with ui.element().classes("empty") as block:
        ui.icon(f"o_{icon}", size="36px").classes("soft")
        text("h2", title)
        ui.label(next_step).classes("soft max-w-prose mb-2")
    return block


def say(message: str, *, bad: bool = False) -> None:
    ui.notify(message, classes="bad" if bad else "", timeout=8000 if bad else 3000)


def button(
    label: str, action: Action | None = None, *, icon: str = "", primary: bool = False, danger: bool = False
) -> ui.button:
    made = ui.button(label, icon=f"o_{icon}" if icon else None, color=None)
    return _acting(made.classes(f"{'filled' if primary else 'plain'} {'danger' if danger else ''}"), action)


def icon_button(icon: str, label: str, action: Action | None = None) -> ui.button:
    made = ui.button(icon=f"o_{icon}", color=None).props("flat round dense").tooltip(label)
    made.props["aria-label"] = label
    return _acting(made, action)


def copy_button(label: str, content: str) -> ui.button:
    def copy() -> None:
        ui.clipboard.write(content)
        say("Copied.")

    return icon_button("content_copy", label, copy)


async def attempt(action: Action) -> None:
    """Do what the user asked for, and tell them if the API refuses."""
    with ui.context.client.content:  # the element that was clicked may be gone before this ends
        try:
            if inspect.iscoroutine(result := action()):  # not any awaitable: awaiting a dialog opens it
                await result
        except Refused as refusal:
            say(str(refusal), bad=True)


def _acting(made: ui.button, action: Action | None) -> ui.button:
    """A second click while the first is at work does nothing."""
    busy = False

    async def click() -> None:
        nonlocal busy
        if action and not busy:
            busy = True
            made.props("aria-busy=true")
            try:
                await attempt(action)
            finally:
                busy = False
                if not made.is_deleted:
                    made.props(remove="aria-busy")

    return made.on_click(click) if action else made
