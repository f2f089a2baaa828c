"""NiceGUI, set up and started. It keeps its state in modules, so a process has one console."""

import pkgutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path

from fastapi import FastAPI, Request, Response
from nicegui import app, core, run, ui
from starlette.types import ASGIApp

from cepaas.console import limits, pages
from cepaas.console.addresses import ROOT, STATIC
from cepaas.console.api import Refused
from cepaas.console.entrance import forms

RECONNECT_SECONDS = 15  # that a page outlives its socket, as when a tablet moves between access points

for module in pkgutil.walk_packages(pages.__path__, f"{pages.__name__}."):
    import_module(module.name)


@app.exception_handler(404)
def _missing(request: Request, error: Exception) -> Response:
    return forms.page("problem.html", {}, Refused(404, {"detail": "there is no such page"}))


@app.exception_handler(Exception)
def _failed(request: Request, error: Exception) -> Response:
    """NiceGUI's own page would quote the exception. It is logged all the same."""
    return forms.page("problem.html", {}, Refused(500, {}))


@asynccontextmanager
async def running() -> AsyncIterator[ASGIApp]:
    _set_the_look()
    run.setup = lambda: None  # its pool of processes, which we never use, would start one that outlives the server
    core.sio.eio.max_http_buffer_size = limits.SOCKET_MESSAGE_BYTES_MAX
    holder = FastAPI(openapi_url=None)
    ui.run_with(
        holder,
        mount_path=ROOT,
        title="cepaas",
        language="en-US",
        favicon=Path(__file__).with_name("static") / "logo.svg",
        dark=None,
        binding_refresh_interval=None,
        reconnect_timeout=RECONNECT_SECONDS,
        show_welcome_message=False,
    )
    async with holder.router.lifespan_context(holder):
        yield holder


def _set_the_look() -> None:
    sheets = "".join(f'<link rel="stylesheet" href="{ROOT}{STATIC}/{name}.css">' for name in ("colours", "console"))
    ui.add_head_html(f'{sheets}<script src="{ROOT}{STATIC}/browser.js"></script>', shared=True)
    for field in (ui.input, ui.textarea, ui.number, ui.select, ui.input_chips):
        field.default_props("outlined dense")
    ui.button.default_props("no-caps unelevated")
    ui.tabs.default_props("no-caps align=left inline-label")
    ui.tab_panels.default_props(":animated=false")
