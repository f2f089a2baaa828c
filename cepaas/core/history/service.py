from cepaas.core.paging import Rows, Window, read_page
from cepaas.store import Database
from cepaas.store.models import StoredDeadLetter, StoredEvent


def events(database: Database, tenant: str, window: Window, app: str, stream: str) -> Rows[StoredEvent]:
    """An empty `app` or `stream` matches all."""
    conditions = [StoredEvent.tenant == tenant]
    if app:
        conditions.append(StoredEvent.app == app)
    if stream:
        conditions.append(StoredEvent.stream == stream)
    return read_page(database, StoredEvent, window, *conditions, size_bytes=lambda event: len(event.document))


def dead_letters(database: Database, tenant: str, window: Window) -> Rows[StoredDeadLetter]:
    own = StoredDeadLetter.tenant == tenant
    return read_page(database, StoredDeadLetter, window, own, size_bytes=lambda letter: len(letter.payload))
