"""Choosing a file."""

from collections.abc import Callable
from functools import partial

from nicegui import ui
from nicegui.events import UploadEventArguments

from cepaas.console import limits
from cepaas.console.widgets import blocks


def file_button(label: str, receive: Callable[[str, bytes], object]) -> ui.button:
    """`receive(name, content)` may be async. The same file can be chosen again, once it has been mended."""

    async def uploaded(event: UploadEventArguments) -> None:
        picker.reset()
        await blocks.attempt(partial(receive, event.file.name, await event.file.read()))

    picker = ui.upload(auto_upload=True, max_file_size=limits.UPLOAD_BYTES_MAX, on_upload=uploaded)
    picker.on_rejected(lambda: blocks.say("That file is too large.", bad=True)).style("display: none")
    # In the browser, which opens the chooser only as the direct result of a click.
    return blocks.button(label, icon="upload_file").on(
        "click", js_handler=f"() => runMethod({picker.id}, 'pickFiles', [])"
    )
