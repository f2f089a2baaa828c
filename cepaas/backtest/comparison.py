"""The multiset difference between two versions' events, by stream, time and data.

Events in event time come in no order, and either version may make millions. So they are gathered on disk, in a
temporary SQLite database that has no name and ends with the process.
"""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Iterable

import msgspec

from cepaas.backtest.limits import Allowance
from cepaas.backtest.results import Change, Difference, Failure, Record, StreamCounts

_PAGE_BYTES = 4096
_GROUPS = "SELECT ts, stream, data, sum(is_draft), count(*) FROM events GROUP BY ts, stream, data ORDER BY 1, 2, 3"
_SURPLUS = (
    "SELECT record FROM events WHERE (ts, stream, data, is_draft) = (?, ?, ?, ?) ORDER BY rowid LIMIT -1 OFFSET ?"
)

_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Comparison:
    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._listed: Counter[Change] = Counter()
        self._listed_bytes: Counter[Change] = Counter()
        self._scratch = sqlite3.connect("")
        self._scratch.executescript(f"""
            PRAGMA page_size = {_PAGE_BYTES};
            PRAGMA journal_mode = OFF;
            CREATE TABLE events (ts INTEGER, stream TEXT, data BLOB, is_draft INTEGER, record BLOB);
            CREATE INDEX alike ON events (ts, stream, data, is_draft);
            PRAGMA max_page_count = {allowance.scratch_bytes // _PAGE_BYTES};
        """)

    def close(self) -> None:
        self._scratch.close()

    def add(self, record: Record, *, is_draft: bool) -> None:
        row = record["ts"], record["stream"], _digest(record["data"]), is_draft, _encode(record)
        try:
            self._scratch.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?)", row)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                raise
            raise Failure(
                f"the events and their evidence need more than {self._allowance.scratch_bytes // 2**20:,} MiB of disk, "
                "or more than is free; choose a shorter period or a smaller file"
            ) from None

    def finish(self, streams: Iterable[str]) -> tuple[list[StreamCounts], list[Difference]]:
        """The counts of these streams and of any other that has events, and the earliest differences."""
        counts = {stream: StreamCounts(stream) for stream in streams}
        differences: list[Difference] = []
        for ts, stream, data, in_draft, in_both in self._scratch.execute(_GROUPS):
            in_live = in_both - in_draft
            count = counts.get(stream) or counts.setdefault(stream, StreamCounts(stream))
            count.draft += in_draft
            count.live += in_live
            count.added += max(in_draft - in_live, 0)
            count.removed += max(in_live - in_draft, 0)
            change: Change = "added" if in_draft > in_live else "removed"
            if in_draft == in_live or not self._has_room(change):
                continue
            for (record,) in self._scratch.execute(
                _SURPLUS, (ts, stream, data, in_draft > in_live, min(in_draft, in_live))
            ):
                differences.append(Difference(change, stream, b'{"change":"%b",%b' % (change.encode(), record[1:])))
                self._listed[change] += 1
                self._listed_bytes[change] += len(record)
                if not self._has_room(change):
                    break
        return list(counts.values()), differences

    def _has_room(self, change: Change) -> bool:
        """Each kind has its own, so that a flood of added events cannot hide the one alarm that the draft loses."""
        allowance = self._allowance
        return self._listed[change] < allowance.listed and self._listed_bytes[change] < allowance.listed_bytes


def _digest(data: dict[str, object]) -> bytes:
    """Neither the order of the attributes nor the type of a number makes a difference."""
    plain = {name: int(value) if type(value) is float and value.is_integer() else value for name, value in data.items()}
    return hashlib.blake2b(_encode_sorted(plain), digest_size=16).digest()
