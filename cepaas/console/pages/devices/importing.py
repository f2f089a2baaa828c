"""Importing a CSV file: first a dry run that shows what it would do, then the real one."""

from functools import partial

from nicegui import ui
from nicegui.events import UploadEventArguments

from cepaas.console import limits
from cepaas.console.api import Json, Refused
from cepaas.console.pages.devices import wording
from cepaas.console.session import Session
from cepaas.console.widgets import blocks, dialogs, words
from cepaas.console.widgets.listing import Column, Listing

_ERRORS_PER_PAGE = 8
_EXAMPLE = (
    "id,name,groups,location,place,node,sensor,unit\n"
    "gw-1,Bed 1,icu;night,North,Ward 3,Bed 1,pulse,bpm\n"
    "gw-1,,,,,,air,°C"
)


def ask_for_file(session: Session) -> None:
    _Import(session).draw()


class _Import:
    def __init__(self, session: Session) -> None:
        self._session = session

    def draw(self) -> None:
        with dialogs.dialog("Import devices", wide=True) as self._dialog:
            self._dialog.props("no-backdrop-dismiss")
            self._upload = ui.upload(on_upload=self._preview, auto_upload=True, max_file_size=limits.UPLOAD_BYTES_MAX)
            self._upload.on_rejected(lambda: blocks.say("That file is too large.", bad=True)).classes("hidden")
            self._body = ui.element().classes("contents")
        with self._body:
            about = 'A row for each device, or for each of its sensors. Only "id" is needed. Nothing changes until you'
            ui.label(f"{about} have seen what would.").classes("soft")
            blocks.text("pre", _EXAMPLE).classes("mono notice tone-neutral m-0 overflow-x-auto")
            with self._buttons("Cancel"):
                self._chooser("Choose a file", primary=True)

    async def _preview(self, upload: UploadEventArguments) -> None:
        content = await upload.file.read()
        self._upload.reset()
        self._show_progress(f"Checking {upload.file.name}.")
        try:
            report = await self._send(content, dry_run=True)
        except Refused as refusal:
            with self._body.clear():
                blocks.notice(str(refusal), "bad")
                with self._buttons("Cancel"):
                    self._chooser("Choose another file", primary=True)
            return
        changes = len(report["created"]) + len(report["updated"])
        with self._body.clear():
            blocks.notice(f"{upload.file.name} would add {_counts(report, 'update', 'leave')}.")
            await _draw_faults(report)
            with self._buttons("Cancel"):
                self._chooser("Choose another file", primary=not changes)
                if changes:
                    blocks.button(f"Import {words.count(changes, 'device')}", partial(self._run, content), primary=True)

    async def _run(self, content: bytes) -> None:
        self._dialog.props("persistent")  # the secrets come only once
        self._show_progress("Importing. Keep this page open.")
        try:
            report = await self._send(content, dry_run=False)
        except Refused as refusal:
            with self._body.clear():
                blocks.notice(f"{refusal} It is safe to import the file again.", "bad")
                self._buttons("Close")
            return
        with self._body.clear():
            blocks.notice(f"Added {_counts(report, 'updated', 'left')}.", "good")
            await _draw_faults(report)
            if report["created"]:
                blocks.notice("Download the new devices' secrets now: they are given only this once.", "warn")
            with self._buttons("Close"):
                if report["created"]:
                    blocks.button("Download secrets", partial(_download, report), icon="download", primary=True)

    async def _send(self, content: bytes, *, dry_run: bool) -> Json:
        api = self._session.api
        report: Json = await api.upload("device-imports", content=content, media_type="text/csv", dry_run=dry_run)
        return report

    def _show_progress(self, message: str) -> None:
        with self._body.clear():
            blocks.notice(message)
            ui.linear_progress(show_value=False).props("indeterminate")

    def _buttons(self, closing: str) -> ui.row:
        with ui.row().classes("justify-end gap-2") as row:
            blocks.button(closing, self._dialog.close)
        return row

    def _chooser(self, label: str, *, primary: bool) -> None:
        """A browser opens its file picker only from within the click itself."""
        pick = f"() => getHtmlElement({self._upload.id}).querySelector('input').click()"
        blocks.button(label, icon="upload_file", primary=primary).on("click", js_handler=pick)


def _counts(report: Json, update: str, leave: str) -> str:
    added = words.count(len(report["created"]), "device")
    return f"{added}, {update} {len(report['updated']):,} and {leave} {report['unchanged']:,} unchanged"


async def _draw_faults(report: Json) -> None:
    async def fetch(cursor: str | None, limit: int) -> Json:
        end = (start := int(cursor or 0)) + limit
        return {"items": errors[start:end], "next": str(end) if end < len(errors) else None}

    for note in report["notes"]:
        ui.label(wording.sentence(note)).classes("soft")
    if errors := [{"number": number, **error} for number, error in enumerate(report["errors"])]:
        blocks.notice(f"{words.count(len(errors), 'error')}. A device with a bad row is left alone.", "bad")
        columns = [
            Column("Line", lambda error: error["line"]),
            Column("Device", lambda error: error["id"]),
            Column("What is wrong", lambda error: error["message"], "wrap"),
        ]
        listing = Listing(fetch, columns, ui.element, key=lambda error: error["number"], rows_per_page=_ERRORS_PER_PAGE)
        await listing.start(seconds=None)


def _download(report: Json) -> None:
    """None of these can hold a comma or a quote, or begin like a formula."""
    columns = ("id", "client_id", "client_secret")
    rows = [columns, *([device[column] for column in columns] for device in report["created"])]
    ui.download.content("".join(f"{','.join(row)}\n" for row in rows), "device-secrets.csv", "text/csv")
