"""The controls that choose what a backtest runs over: a period, or a file and how to read it."""

from datetime import datetime, timedelta

from nicegui import events, ui
from nicegui.elements.upload_files import FileUpload

from cepaas.console.api import Json, Refused
from cepaas.console.session import Session
from cepaas.console.widgets import blocks, dialogs
from cepaas.console.widgets.dialogs import Field

_FILE_BYTES_MAX = 64 * 1024 * 1024
_HOURS = {"The last hour": 1, "The last 24 hours": 24, "The last 7 days": 7 * 24, "The last 30 days": 30 * 24}
_CHOSEN, _FILE = "A chosen period", "A file"
_UNITS = {
    "h": "Hours",
    "min": "Minutes",
    "s": "Seconds",
    "ms": "Milliseconds",
    "us": "Microseconds",
    "ns": "Nanoseconds",
}
_OPTIONS = (
    Field("stream", "Stream", hint="--stream"),
    Field("time", "Time column", hint="--time"),
    Field("time_unit", "Unit of time", choices=_UNITS, hint="--time-unit"),
    Field("timezone", "Time zone", hint="--timezone"),
    Field(
        "date_order",
        "Order in dates",
        choices={"dmy": "Day first", "mdy": "Month first", "ymd": "Year first"},
        hint="--date-order",
    ),
    Field("decimal", "Decimal mark", choices={"point": "Point", "comma": "Comma"}, hint="--decimal"),
)
_ABOUT_FILES = (
    "JSON Lines of records, as the history exports them, need nothing more. For a CSV or flat JSON, name the stream "
    "and the time column; the rest is worked out where the rows leave no doubt."
)


class BacktestInput:
    """Buttons go in `row`."""

    def __init__(self, session: Session) -> None:
        self._zone = session.zone
        self._file: FileUpload | None = None
        now = datetime.now(session.zone)
        with ui.row().classes("w-full items-center gap-3") as self.row:
            choices = [*_HOURS, _CHOSEN, _FILE]
            self._kind = ui.select(choices, label="Run over", value=choices[1], on_change=self._show).classes("w-48")
            with ui.row().classes("gap-3") as self._period:
                self._since, self._until = _time_input("From", now - timedelta(days=1)), _time_input("To", now)
        with ui.column().classes("w-full gap-3") as self._upload:
            self._picker = ui.upload(
                auto_upload=True,
                max_file_size=_FILE_BYTES_MAX,
                on_begin_upload=lambda: self._chosen.set_text("Uploading…"),
                on_upload=self._keep,
                on_rejected=lambda: blocks.say("The limit is 64 MiB. A file may be packed with gzip or zip.", bad=True),
            ).style("display: none")
            with ui.row().classes("items-center gap-3"):
                # In the browser alone: it opens its file chooser only in direct answer to a click.
                pick = f"() => runMethod({self._picker.id}, 'pickFiles', [])"
                blocks.button("Choose a file", icon="upload_file").on("click", js_handler=pick)
                self._chosen: ui.label = ui.label("Up to 64 MiB.").classes("soft").props("role=status")
            ui.label(_ABOUT_FILES).classes("soft")
            with ui.element().classes("grid w-full grid-cols-2 md:grid-cols-3 xl:grid-cols-6 gap-3"):
                self._options = {field.name: dialogs.control(field).props("clearable") for field in _OPTIONS}
        self._show()

    async def chosen(self) -> tuple[Json, bytes | None]:
        """The fields of the request, and the file if there is one. Raises `Refused`."""
        if self._kind.value in _HOURS:
            since = datetime.now(self._zone).timestamp() - _HOURS[self._kind.value] * 3600
            return {"since": int(since * 1000)}, None
        if self._kind.value == _CHOSEN:
            return {"since": self._instant(self._since), "until": self._instant(self._until)}, None
        if self._file is None:
            raise Refused(422, {"detail": "choose a file first"})
        options = {name: (control.value or "").strip() or None for name, control in self._options.items()}
        return {"file": options}, await self._file.read()

    def _show(self) -> None:
        self._period.visible = self._kind.value == _CHOSEN
        self._upload.visible = self._kind.value == _FILE

    def _keep(self, event: events.UploadEventArguments) -> None:
        self._file, self._chosen.text = event.file, event.file.name
        self._picker.reset()  # or the same file, once mended, could not be chosen again

    def _instant(self, control: ui.input) -> str:
        try:
            return datetime.fromisoformat(control.value or "").replace(tzinfo=self._zone).isoformat()
        except ValueError:
            raise Refused(422, {"detail": f'fill in "{control.label}" with a date and a time'}) from None


def _time_input(label: str, value: datetime) -> ui.input:
    return ui.input(label, value=f"{value:%Y-%m-%dT%H:%M}").props("type=datetime-local stack-label")
