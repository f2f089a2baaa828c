"""Each query's figures as series, of which there are never more than a fixed number."""

import heapq
import threading
from collections import Counter
from dataclasses import dataclass

import msgspec
from sqlalchemy import select
from sqlalchemy.orm import Session

from cepaas import metrics
from cepaas.store import Database, app_state
from cepaas.store.models import now_ms
from cepaas.store.models.apps import AppFigures, DeployedApp

QUERIES_LABELLED_MAX = 100
OTHER = ("other", "other")
_DOCUMENTS_PER_READ = 500

Labels = tuple[str, ...]  # the app's number, and the query's place in it


class Figures(msgspec.Struct, gc=False):
    """The part of an engine's `QueryReport` that matters here."""

    name: str
    line: int
    events_in: int
    events_out: int
    held: int


@dataclass(frozen=True, slots=True)
class App:
    tenant: str
    name: str
    version: int
    measured_ms: int
    queries: list[Figures]


_decode = msgspec.json.Decoder(list[Figures]).decode
_MEASURED = (
    select(DeployedApp.serial, AppFigures.measured_ms, DeployedApp.created_ms, DeployedApp.state)
    .join(AppFigures)
    .where(AppFigures.format_version == app_state.FORMAT_VERSION)
    .order_by(DeployedApp.serial)
)
_FIGURES = select(
    DeployedApp.serial,
    DeployedApp.tenant,
    DeployedApp.name,
    AppFigures.version,
    AppFigures.measured_ms,
    AppFigures.document,
).join(AppFigures)


class QuerySeries:
    """The counters add up growth, so they never fall when an app is deleted, reset, or moved into or out of `OTHER`."""

    def __init__(self) -> None:
        self.labelled: dict[Labels, tuple[App, Figures]] = {}
        self._started_ms = now_ms()
        self._apps: dict[int, App] = {}  # by serial, oldest first
        self._in: Counter[Labels] = Counter()
        self._out: Counter[Labels] = Counter()
        self._refreshing = threading.Lock()

    def refresh(self, database: Database) -> None:
        with self._refreshing:
            with database.read() as session:
                apps, new = self._read(session)
            labelled, held = _choose(apps), Counter[Labels]()
            numbers = {int(number) for number, _ in labelled}
            for serial, app in apps.items():
                if app is self._apps.get(serial) and serial not in numbers:  # most of them, on a large server
                    held[OTHER] += sum(query.held for query in app.queries)
                    continue
                earlier = self._earlier(serial, app, serial in new)
                for place, (query, before) in enumerate(zip(app.queries, earlier, strict=True), 1):
                    labels: Labels = (str(serial), str(place))
                    labels = labels if labels in labelled else OTHER
                    self._in[labels] += _growth(before.events_in, query.events_in)
                    self._out[labels] += _growth(before.events_out, query.events_out)
                    held[labels] += query.held
            self._in = Counter({labels: self._in[labels] for labels in held})
            self._out = Counter({labels: self._out[labels] for labels in held})
            self._apps, self.labelled = apps, labelled
            metrics.query_events_in.values = dict(self._in)
            metrics.query_events_out.values = dict(self._out)
            metrics.query_state.values = held

    def _read(self, session: Session) -> tuple[dict[int, App], set[int]]:
        """The apps, and which of them were made since this started. Only figures that have changed are fetched."""
        connection, known = session.connection(), self._apps.copy()
        rows = connection.execute(_MEASURED).all()
        changed = [serial for serial, at_ms, _, _ in rows if serial not in known or known[serial].measured_ms != at_ms]
        for start in range(0, len(changed), _DOCUMENTS_PER_READ):
            some = _FIGURES.where(AppFigures.app.in_(changed[start : start + _DOCUMENTS_PER_READ]))
            for serial, tenant, name, version, measured_ms, document in connection.execute(some):
                known[serial] = App(tenant, name, version, measured_ms, _decode(document))
        apps, new = {}, set()
        for serial, _, created_ms, state in rows:
            apps[serial] = known[serial]
            if created_ms >= self._started_ms:
                new.add(serial)
            if state in ("suspended", "expired"):  # its last figures are kept, but its state is gone
                for query in known[serial].queries:
                    query.held = 0
        return apps, new

    def _earlier(self, serial: int, app: App, is_new: bool) -> list[Figures]:
        """What to count growth from. Counts outlive restarts and deploys, and must not show as a burst after one."""
        seen = self._apps.get(serial)
        if seen is None and is_new:
            return [Figures(query.name, query.line, 0, 0, 0) for query in app.queries]
        is_same = seen is not None and seen.version == app.version and len(seen.queries) == len(app.queries)
        return seen.queries if seen and is_same else app.queries


def _choose(apps: dict[int, App]) -> dict[Labels, tuple[App, Figures]]:
    """Tenants take turns, each with its oldest query. Choosing the busiest would make new series all the time."""
    turns: Counter[str] = Counter()
    candidates = []
    for serial, app in apps.items():
        turn = turns[app.tenant]
        turns[app.tenant] += len(app.queries)
        wanted = range(min(len(app.queries), QUERIES_LABELLED_MAX - turn))
        candidates += [(turn + index, serial, index) for index in wanted]
    chosen = sorted(each[1:] for each in heapq.nsmallest(QUERIES_LABELLED_MAX, candidates))
    return {(str(serial), str(index + 1)): (apps[serial], apps[serial].queries[index]) for serial, index in chosen}


def _growth(before: int, now: int) -> int:
    return now - before if now >= before else now
