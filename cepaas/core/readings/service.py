"""Finds readings in the batches of the raw history."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from sqlalchemy import func, select

from cepaas.core import limits
from cepaas.core.history.filters import Filter
from cepaas.core.paging import Window
from cepaas.formats import payloads
from cepaas.store import Database, readings
from cepaas.store.models import now_ms
from cepaas.store.models.history import ReadingBatch

_READINGS_PER_MESSAGE = payloads.READINGS_MAX
_READINGS_PER_BATCH = readings.BATCH_MESSAGES_MAX * _READINGS_PER_MESSAGE
_BATCHES_PER_READ = 16
_NO_END = 2**63


class _Record(msgspec.Struct, gc=False):
    stream: str
    ts: int
    data: msgspec.Raw
    device: str | None


_encode = msgspec.json.Encoder().encode


class Found(NamedTuple):
    position: int  # counts batches, messages and readings, so that a page may end anywhere
    record: bytes  # as `cepaas.replay` takes it, in JSON


def page(database: Database, tenant: str, window: Window, wanted: Filter) -> tuple[list[bytes], str | None]:
    """The records, and the cursor of the next page if there is one."""
    records: list[bytes] = []
    size_bytes, last = 0, window.after
    for position, record in find(database, tenant, wanted, window.after, newest_first=window.newest_first):
        if len(records) == window.limit or size_bytes >= limits.PAGE_BYTES_MAX:
            return records, window.cursor_after(last)
        records.append(record)
        size_bytes, last = size_bytes + len(record), position
    return records, None


def recording(database: Database, tenant: str, wanted: Filter) -> Iterator[bytes]:
    """The records, between two that only move the clock, so that timers run to the ends of a period that has them."""
    if wanted.since_ms is not None:
        yield _encode({"ts": wanted.since_ms})
    last_ms = None if wanted.until_ms is None else min(wanted.until_ms - 1, now_ms())
    yield from (found.record for found in find(database, tenant, wanted))
    if last_ms is not None:
        yield _encode({"ts": last_ms})


def find(
    database: Database, tenant: str, wanted: Filter, after: int = 0, *, newest_first: bool = False
) -> Iterator[Found]:
    """In the order of the log, as far as it was stored at the start. No transaction is open between two of them."""
    low, high = (0, after or _NO_END) if newest_first else (after, _NO_END)  # both exclusive
    step = -1 if newest_first else 1
    serials = low // _READINGS_PER_BATCH, high // _READINGS_PER_BATCH
    for batch in _batches(database, tenant, wanted, *serials, newest_first=newest_first):
        messages = readings.unpack(batch)
        for index in range(len(messages))[::step]:
            message, start = messages[index], batch.serial * _READINGS_PER_BATCH + index * _READINGS_PER_MESSAGE
            if not low - _READINGS_PER_MESSAGE < start < high or not _matches(message, wanted):
                continue
            for position, data in list(enumerate(payloads.objects(message.payload), start))[::step]:
                if low < position < high:
                    record = _Record(message.stream, message.ts_ms, msgspec.Raw(data), message.device)
                    yield Found(position, _encode(record))


def _matches(message: readings.Sent, wanted: Filter) -> bool:
    return (
        wanted.device in ("", message.device)
        and wanted.stream in ("", message.stream)
        and (wanted.since_ms is None or message.ts_ms >= wanted.since_ms)
        and (wanted.until_ms is None or message.ts_ms < wanted.until_ms)
    )


def _batches(
    database: Database, tenant: str, wanted: Filter, first: int, last: int, *, newest_first: bool
) -> Iterator[ReadingBatch]:
    serial = ReadingBatch.serial
    with database.read() as session:
        last = min(last, session.scalar(select(func.max(serial)).where(ReadingBatch.tenant == tenant)) or 0)
        if wanted.since_ms is not None:
            first = max(first, readings.first_serial_since(session, tenant, wanted.since_ms) or last + 1)
        if wanted.until_ms is not None:
            last = min(last, readings.first_serial_since(session, tenant, wanted.until_ms) or last)
    query = select(ReadingBatch).where(ReadingBatch.tenant == tenant, *readings.naming([wanted.device, wanted.stream]))
    while True:
        with database.read() as session:
            some = query.where(serial.between(first, last)).order_by(serial.desc() if newest_first else serial)
            batches = session.scalars(some.limit(_BATCHES_PER_READ)).all()
        yield from batches
        if len(batches) < _BATCHES_PER_READ:
            return
        first, last = (first, batches[-1].serial - 1) if newest_first else (batches[-1].serial + 1, last)
