"""Where a reading came from, wherever readings are listed."""

from cepaas.console.api import Json
from cepaas.console.session import Session
from cepaas.console.widgets.listing import Cell, Column


def device_column(session: Session) -> Column:
    def device(reading: Json) -> Cell | None:
        return Cell(reading["device"], session.link("devices", reading["device"])) if reading["device"] else None

    return Column("Device", device)
