"""Tables. A row is an event whose origin is the evidence of what wrote it, so an alarm can cite its threshold."""

from collections.abc import Callable, Iterable
from itertools import islice
from operator import itemgetter
from typing import Any

from cepaas.engine.events import ORIGIN, STREAM, VALUES, Event, has_nan
from cepaas.engine.snapshots import EventReader, EventWriter
from cepaas.engine.state import State
from cepaas.language.plan import Table

Index = dict[Any, dict[int, Event]]

_NO_ROWS: dict[int, Event] = {}


class Rows:
    """Rows by serial number, in the order of their insertion, and hashed on whatever columns queries look up."""

    def __init__(self, table: Table, on_fault: Callable[[str], None]) -> None:
        self.table = table
        self.all: dict[int, Event] = {}
        self.changed: set[int] | None = None  # the serials written since a watcher emptied it; None if nobody watches
        self.unsorted: dict[int, dict[int, Event]] = {}  # the lists in indexes to which older rows have moved
        self.amended: set[int] = set()  # the rows that no reading made, of which queries have since changed a part
        self._on_fault = on_fault
        self._serial = 0
        self._indexes: dict[tuple[int, ...], tuple[Callable[[Event], Any], Index]] = {}
        if table.primary_key:
            self.index(table.primary_key)

    def index(self, columns: tuple[int, ...]) -> Index:
        """Ask for every index before the first row arrives."""
        key_of = itemgetter(*(VALUES + column for column in columns))
        return self._indexes.setdefault(columns, (key_of, {}))[1]

    def with_key_of(self, row: Event) -> int | None:
        """The serial number of the row that has this one's primary key."""
        if not self.table.primary_key:
            return None
        key_of, index = self._indexes[self.table.primary_key]
        return next(iter(index.get(key_of(row), _NO_ROWS)), None)

    def insert(self, row: Event) -> None:
        if self._is_allowed(row, None):
            self._serial += 1
            self._put(self._serial, (self.table.schema.name, *row[STREAM + 1 :]))
            self._note(self._serial)

    def _put(self, serial: int, row: Event) -> None:
        self.all[serial] = row
        for key_of, index in self._indexes.values():
            index.setdefault(key_of(row), {})[serial] = row

    def _note(self, serial: int) -> None:
        if self.changed is not None:
            self.changed.add(serial)

    def replace(self, serial: int, row: Event, in_part: bool = False) -> None:
        if not self._is_allowed(row, serial):
            return
        old, self.all[serial] = self.all[serial], row
        if not in_part:
            self.amended.discard(serial)
        elif not old[ORIGIN]:
            self.amended.add(serial)
        self._note(serial)
        for key_of, index in self._indexes.values():
            if (key := key_of(row)) != key_of(old):
                self._unlist(index, key_of(old), serial)
                bucket = index.setdefault(key, {})
                if serial < next(reversed(bucket), 0):
                    self.unsorted[id(bucket)] = bucket
            index.setdefault(key, {})[serial] = row

    def in_order(self, index: Index) -> Index:
        """Readers call this while any list is `unsorted`, so that moving many rows costs one sort."""
        for bucket in self.unsorted.values():
            rows = sorted(bucket.items(), key=itemgetter(0))
            bucket.clear()
            bucket.update(rows)
        self.unsorted.clear()
        return index

    def delete(self, serials: Iterable[int]) -> None:
        for serial in serials:
            row = self.all.pop(serial)
            self.amended.discard(serial)
            self._note(serial)
            for key_of, index in self._indexes.values():
                self._unlist(index, key_of(row), serial)

    def mirror(self, marked: Event, columns: tuple[int, ...]) -> None:
        """A row enters a window, or the oldest one like it leaves. There is an index on the `columns`, if any."""
        row, entering = marked[:-1], marked[-1]
        if entering:
            self.insert(row)
            return
        candidates = self.all
        if columns:
            key_of, index = self._indexes[columns]
            candidates = index.get(key_of(row), _NO_ROWS)
        values = row[VALUES:]
        alike = (serial for serial, old in candidates.items() if old[VALUES:] == values)
        if has_nan(values):
            alike = (serial for serial, old in self.all.items() if repr(old[VALUES:]) == repr(values))
        self.delete(list(islice(alike, 1)))

    def _unlist(self, index: Index, key: Any, serial: int) -> None:
        bucket = index.get(key, _NO_ROWS)  # a NaN is never found again, by a query either
        bucket.pop(serial, None)
        if not bucket:
            index.pop(key, None)
            self.unsorted.pop(id(bucket), None)

    def _is_allowed(self, row: Event, serial: int | None) -> bool:
        if self.with_key_of(row) in (None, serial):
            return True
        self._on_fault(f'table "{self.table.schema.name}" already has a row with this primary key')
        return False

    # Part. A table belongs to no partition, so it keeps its rows itself and not in an instance.

    def sweep(self, state: State, now_ms: int) -> int:
        return len(self.all)

    def dump(self, state: State, events: EventWriter) -> Any:
        """A row without evidence is saved as it is. There may be a million, and every tenant waits for a deploy."""
        rows = [events.one(row) if row[ORIGIN] else row for row in self.all.values()]
        return [self._serial, list(self.all), rows, sorted(self.amended)]

    def load(self, state: State, saved: Any, events: EventReader) -> None:
        self._serial, serials, rows, amended = saved
        self.amended = set(amended)
        for serial, row in zip(serials, rows, strict=True):
            self._put(serial, events.one(row) if type(row) is int else tuple(row))
