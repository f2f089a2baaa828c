"""Finds readings in the batches of the raw history."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from sqlalchemy import Select, func, select

from cepaas.core import limits
from cepaas.core.history.filters import Filter
from cepaas.core.paging import Window, last_of_first
from cepaas.formats import payloads
from cepaas.store import Database, readings
from cepaas.store.models import now_ms
from cepaas.store.models.history import ReadingBatch

BATCHES_SEARCHED_MAX = 10_000  # for one page, which then ends early
MESSAGES_SEARCHED_MAX = 200_000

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


@dataclass
class Allowance:
    """How many batches a search may pass, and how many messages it may unpack."""

    batches: int
    messages: int
    stopped_at: int | None = None  # the position to go on from, if that was not enough


def page(database: Database, tenant: str, window: Window, wanted: Filter) -> tuple[list[bytes], str | None]:
    """The records, and the cursor of the next page if there is one. There may be one even after an empty page."""
    records: list[bytes] = []
    size_bytes, last = 0, window.after
    allowance = Allowance(BATCHES_SEARCHED_MAX, MESSAGES_SEARCHED_MAX)
    for position, record in find(
        database, tenant, wanted, window.after, newest_first=window.newest_first, allowance=allowance
    ):
        if len(records) == window.limit or size_bytes >= limits.PAGE_BYTES_MAX:
            return records, window.cursor_after(last)
        records.append(record)
        size_bytes, last = size_bytes + len(record), position
    return records, None if allowance.stopped_at is None else window.cursor_after(allowance.stopped_at)


def recording(database: Database, tenant: str, wanted: Filter) -> Iterator[bytes]:
    """The records, between two that only move the clock, so that timers run to the ends of a period that has them."""
    if wanted.since_ms is not None:
        yield _encode({"ts": wanted.since_ms})
    last_ms = None if wanted.until_ms is None else min(wanted.until_ms - 1, now_ms())
    yield from (found.record for found in find(database, tenant, wanted))
    if last_ms is not None:
        yield _encode({"ts": last_ms})


def find(
    database: Database,
    tenant: str,
    wanted: Filter,
    after: int = 0,
    *,
    newest_first: bool = False,
    allowance: Allowance | None = None,
) -> Iterator[Found]:
    """In the order of the log, as far as it was stored at the start. No transaction is open between two of them."""
    low, high = _between(after, newest_first=newest_first)
    for start, message in messages(database, tenant, wanted, after, newest_first=newest_first, allowance=allowance):
        numbered = enumerate(payloads.objects(message.payload), start)
        for position, data in reversed(list(numbered)) if newest_first else numbered:
            if low < position < high:
                record = _Record(message.stream, message.ts_ms, msgspec.Raw(data), message.device)
                yield Found(position, _encode(record))


def messages(
    database: Database,
    tenant: str,
    wanted: Filter,
    after: int = 0,
    *,
    newest_first: bool = False,
    allowance: Allowance | None = None,
) -> Iterator[tuple[int, readings.Sent]]:
    """Like `find`, but whole and unread, each with the position of its first reading."""
    low, high = _between(after, newest_first=newest_first)
    serials = _serials(database, tenant, wanted, (low + 1) // _READINGS_PER_BATCH, (high - 1) // _READINGS_PER_BATCH)
    if newest_first:
        serials = serials[::-1]
    skips = wanted.device or wanted.stream  # otherwise every batch is unpacked, and its messages count
    edge = _edge(database, tenant, serials, allowance.batches) if allowance and skips else None
    if edge is not None:
        serials = serials[: serials.index(edge) + 1]
    for batch in _batches(database, tenant, wanted, serials):
        unpacked = readings.unpack(batch)
        matching = [index for index, message in enumerate(unpacked) if _matches(message, wanted)]
        for index in matching[:: serials.step]:
            start = batch.serial * _READINGS_PER_BATCH + index * _READINGS_PER_MESSAGE
            if low - _READINGS_PER_MESSAGE < start < high:
                yield start, unpacked[index]
        if allowance:
            allowance.messages -= len(unpacked)
            if allowance.messages <= 0 and batch.serial != serials[-1]:
                edge = batch.serial
                break
    if allowance and edge is not None:
        allowance.stopped_at = edge * _READINGS_PER_BATCH + (0 if newest_first else _READINGS_PER_BATCH - 1)


def _between(after: int, *, newest_first: bool) -> tuple[int, int]:
    """The positions between which a search goes on."""
    return (0, after or _NO_END) if newest_first else (after, _NO_END)


def _matches(message: readings.Sent, wanted: Filter) -> bool:
    return (
        wanted.device in ("", message.device)
        and wanted.stream in ("", message.stream)
        and (wanted.since_ms is None or message.ts_ms >= wanted.since_ms)
        and (wanted.until_ms is None or message.ts_ms < wanted.until_ms)
    )


def _serials(database: Database, tenant: str, wanted: Filter, first: int, last: int) -> range:
    """Those from `first` to `last` that the period's batches may have."""
    with database.read() as session:
        newest = select(func.max(ReadingBatch.serial)).where(ReadingBatch.tenant == tenant)
        last = min(last, session.scalar(newest) or 0)
        if wanted.since_ms is not None:
            first = max(first, readings.first_serial_since(session, tenant, wanted.since_ms) or last + 1)
        if wanted.until_ms is not None:
            last = min(last, readings.first_serial_since(session, tenant, wanted.until_ms) or last)
    return range(first, last + 1)


def _among(tenant: str, serials: range) -> Select[ReadingBatch]:
    """In the order of the range, which is not empty."""
    serial, (low, high) = ReadingBatch.serial, sorted((serials[0], serials[-1]))
    query = select(ReadingBatch).where(ReadingBatch.tenant == tenant, serial.between(low, high))
    return query.order_by(serial if serials.step > 0 else serial.desc())


def _edge(database: Database, tenant: str, serials: range, count: int) -> int | None:
    if len(serials) <= count:
        return None
    return last_of_first(database, _among(tenant, serials).with_only_columns(ReadingBatch.serial), count)


def _batches(database: Database, tenant: str, wanted: Filter, serials: range) -> Iterator[ReadingBatch]:
    named = readings.naming([wanted.device, wanted.stream])
    while serials:
        with database.read() as session:
            batches = session.scalars(_among(tenant, serials).where(*named).limit(_BATCHES_PER_READ)).all()
        yield from batches
        if len(batches) < _BATCHES_PER_READ:
            return
        serials = serials[serials.index(batches[-1].serial) + 1 :]
