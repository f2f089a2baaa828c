"""Choosing a file."""

from collections.abc import Callable
from functools import partial

from nicegui import ui
from nicegui.events import UploadEventArguments

from cepaas.console import limits
from cepaas.console.widgets import blocks


def file_button(label: str, receive: Callable[[str, bytes], object], *, primary: bool = False) -> ui.button:
    """`receive(name, content)` may be async. The same file can be chosen again, once it has been mended."""

    async def uploaded(event: UploadEventArguments) -> None:
        picker.reset()
        button.props(remove="loading")
        await blocks.attempt(partial(receive, event.file.name, await event.file.read()))

    def failed() -> None:
        picker.reset()
        button.props(remove="loading")
        blocks.say("The file did not arrive. Choose it again.", bad=True)

    picker = ui.upload(auto_upload=True, max_file_size=limits.UPLOAD_BYTES_MAX, on_upload=uploaded)
    picker.on_begin_upload(lambda: button.props("loading"))
    picker.on("failed", failed, [])
    picker.on_rejected(lambda: blocks.say("That file is too large.", bad=True)).style("display: none")
    button: ui.button = blocks.button(label, icon="upload_file", primary=primary)
    # In the browser, which opens the chooser only as the direct result of a click.
    return button.on("click", js_handler=f"() => runMethod({picker.id}, 'pickFiles', [])")
