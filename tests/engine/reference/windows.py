"""Each window turns arriving rows, and its timer, into chunks of (kind, row). Nothing here is incremental."""

import math
from dataclasses import replace

from cepaas.language import cron
from cepaas.language import windows as plan
from cepaas.language.plan import Rows
from tests.engine.reference.values import aggregate, evaluate

RESET = None
KEPT, DROPPED = "kept", "dropped"  # a join can find the row, or no longer can; it does not come out of the window


def Window(window, joined=False, aggregated=False):
    return _KINDS[type(window)](window, joined, aggregated)


class Unwindowed:
    one_chunk = True  # what arrives together comes out together

    def __init__(self, window, joined, aggregated):
        self.window = window
        self.joined = joined
        self.aggregated = aggregated
        self.rows = []
        self.due = None
        self.ahead = False  # the rows come from a timer that fires before this window's would
        self.stamps = {}

    def receive(self, rows, now):
        chunks = [self.take(replace(row), now) for row in rows]  # a copy, because one row can arrive twice
        return [[item for chunk in chunks for item in chunk]] if self.one_chunk else chunks

    def take(self, row, now):
        return self.current([row])

    def stamp(self, kind, row, now):
        """The time that a row carries as it comes out."""
        ts = self.stamps.get((kind, row))
        return ts if ts is not None else row.ts if kind is Rows.CURRENT else now

    def current(self, rows, ts=None):
        self.stamps.update({(Rows.CURRENT, row): ts for row in rows})
        return [(Rows.CURRENT, row) for row in rows]

    def expired(self, rows, ts=None):
        self.stamps.update({(Rows.EXPIRED, row): ts for row in rows})
        return [(Rows.EXPIRED, row) for row in rows]

    def shift_while(self, is_old):
        old = []
        while self.rows and is_old(self.rows[0]):
            old.append(self.rows.pop(0))
        return old

    def notice(self, kind, row):
        return [(kind, row)] if self.joined else []


class Instant(Unwindowed):
    def take(self, row, now):
        return self.current([row]) + self.expired([row])


class Length(Unwindowed):
    def take(self, row, now):
        self.rows.append(row)
        return self.expired(self.shift_while(lambda _: len(self.rows) > self.window.length)) + self.current([row])


class Time(Unwindowed):
    def take(self, row, now):
        old = self.overdue(now)
        self.rows.append(row)
        old += self.shift_while(lambda _: len(self.rows) > getattr(self.window, "length", math.inf))
        self.due = self.due or self.next_due(now)
        return self.expired(old) + self.current([row])

    def fire(self, now):
        old = self.overdue(now)
        self.due = self.next_due(now)
        return self.expired(old)

    def overdue(self, now):
        return self.shift_while(lambda row: row.ts + self.window.duration_ms <= now)

    def next_due(self, now):
        return max(self.rows[0].ts + self.window.duration_ms, now) if self.rows else None


class Delay(Time):
    def take(self, row, now):
        self.rows.append(row)
        self.due = self.due or self.next_due(now)
        return self.notice(KEPT, row)

    def fire(self, now):
        ready = [row for _, row in super().fire(now)]
        return [item for row in ready for item in self.notice(DROPPED, row) + self.current([row], now)]


class ExternalTime(Unwindowed):
    def take(self, row, now):
        if (stamp := read(self.window.time, row)) is None:
            return []
        old = self.shift_while(lambda old: read(self.window.time, old) + self.window.duration_ms <= stamp)
        self.rows.append(row)
        return self.expired(old, stamp) + self.current([row])


class Sort(Unwindowed):
    def take(self, row, now):
        self.rows.append(row)
        ranked = list(self.rows)
        for value, descending in reversed(self.window.order):
            present = [row for row in ranked if read(value, row) is not None]
            present.sort(key=lambda row, value=value: read(value, row), reverse=descending)
            ranked = present + [row for row in ranked if row not in present]
        self.rows = [row for row in self.rows if row in ranked[: self.window.length]]
        return self.current([row]) + self.expired(ranked[self.window.length :])


class Session(Unwindowed):
    """Its rows are sessions: (key, the time of the last row, rows)."""

    def take(self, row, now):
        key, earlier = self.window.key and read(self.window.key, row), []
        for session in list(self.rows):
            if session[0] == key and now - self.ahead < session[1] + self.window.gap_ms:
                self.rows.remove(session)
                earlier = session[2]
        self.rows.append((key, now, [*earlier, row]))
        self.due = self.ends(self.rows[0])
        return self.current([row])

    def fire(self, now):
        ended = self.shift_while(lambda session: self.ends(session) <= now)
        self.due = self.ends(self.rows[0]) if self.rows else None
        return [item for _, _, rows in ended for row in rows for item in self.expired([row], row.ts)]

    def ends(self, session):
        return session[1] + self.window.gap_ms + self.window.latency_ms


class Expression(Unwindowed):
    def take(self, row, now):
        self.rows.append(row)
        old = []
        while self.rows and not holds(self.window, (old or [row])[-1], self.rows[0], self.rows, now):
            old.append(self.rows.pop(0))
        if self.rows:
            return self.expired(old) + self.current([row])
        return self.expired(old[:-1]) + self.current([row]) + self.expired([row])


class Frequent(Unwindowed):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.latest, self.counts, self.missed, self.total = {}, {}, {}, 0

    def take(self, row, now):
        key, rare = tuple(read(part, row) for part in self.window.key), []
        if key not in self.counts and len(self.counts) == self.window.length:
            self.counts = {known: count - 1 for known, count in self.counts.items()}
            rare = self.forget([known for known, count in self.counts.items() if count == 0])
            if not rare:
                return []
        return rare + self.count(key, row) + self.current([row])

    def count(self, key, row):
        replaced = self.notice(DROPPED, self.latest[key]) if key in self.latest else []
        self.latest[key], self.counts[key] = row, self.counts.get(key, 0) + 1
        return replaced

    def forget(self, keys):
        self.counts = {key: count for key, count in self.counts.items() if key not in keys}
        return self.expired([self.latest.pop(key) for key in keys])


class LossyFrequent(Frequent):
    def take(self, row, now):
        key, width = tuple(read(part, row) for part in self.window.key), math.ceil(1 / self.window.error)
        self.total += 1
        bucket = math.ceil(self.total / width)
        if key not in self.counts:
            self.missed[key] = bucket - 1
        chunk = self.count(key, row)
        if self.counts[key] >= (self.window.support - self.window.error) * self.total:
            chunk += self.current([row])
        if self.total == bucket * width:
            chunk += self.forget([key for key, count in self.counts.items() if count + self.missed[key] <= bucket])
        return chunk


class Batch(Unwindowed):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.previous = []
        self.streaming = getattr(self.window, "streaming", False)

    def collect(self, row):
        self.rows.append(row)
        return self.current([row]) if self.streaming else []

    def end_batch(self, current_ts=None, expired_ts=None):
        batch, self.rows = self.rows, []
        old, new = (batch, []) if self.streaming else (self.previous, batch)
        self.previous = new
        return [*self.expired(old, expired_ts), (RESET, None), *self.current(new, current_ts)]

    def next_on_grid(self, now, start, period):
        return now if self.ahead and (now - start) % period == 0 else now + period - (now - start) % period


class LengthBatch(Batch):
    one_chunk = False

    def take(self, row, now):
        if self.streaming:
            return (self.end_batch() if len(self.rows) == self.window.length else []) + self.collect(row)
        self.collect(row)
        return self.end_batch() if len(self.rows) == self.window.length else []


class TimeBatch(Batch):
    def take(self, row, now):
        start, duration = self.window.start_ms, self.window.duration_ms
        if self.due is None:
            self.due = now + duration if start is None else self.next_on_grid(now, start, duration)
        return self.collect(row)

    def fire(self, now):
        self.due += self.window.duration_ms
        return self.end_batch()


class Cron(Batch):
    def take(self, row, now):
        self.due = self.due or cron.next_ms(self.window.schedule, now - self.ahead)
        return self.collect(row)

    def fire(self, now):
        self.due = None
        return self.end_batch()


class Hopping(Batch):
    def take(self, row, now):
        self.due = self.due or self.next_on_grid(now, 0, self.window.hop_ms)
        return self.collect(row)

    def fire(self, now):
        self.due += self.window.hop_ms
        self.shift_while(lambda row: row.ts < now - self.window.duration_ms)
        staying = list(self.rows)
        chunk, self.rows = self.end_batch(), staying
        return chunk


class Chunk(Batch):
    def receive(self, rows, now):
        self.streaming, length, chunks = True, self.window.length or len(rows), []
        for start in range(0, len(rows), length or 1):
            ended = self.end_batch() if start == 0 or self.aggregated else []
            chunks.append(ended + [item for row in rows[start:][:length] for item in self.collect(replace(row))])
        return chunks


class ExternalTimeBatch(Batch):
    one_chunk = False
    end = latest = None
    news = False  # some of the period's rows have not been released

    def take(self, row, now):
        window, chunk = self.window, []
        if (stamp := read(window.time, row)) is None:
            return []
        if self.end is None:
            self.start = stamp if read(window.start, row) is None else read(window.start, row)
        elif stamp >= self.end:
            chunk = self.end_batch(expired_ts=stamp) if self.news else []
        if self.end is None or stamp >= self.end:
            self.end = stamp + window.duration_ms - (stamp - self.start) % window.duration_ms
            self.due = now + window.timeout_ms if window.timeout_ms else None
            self.rows, self.latest = [], stamp
        self.news, self.latest = True, max(self.latest, stamp)
        values = tuple(self.end if column == window.restamped else value for column, value in enumerate(row.values))
        self.collect(replace(row, values=values))
        return chunk

    def fire(self, now):
        self.due += self.window.timeout_ms
        if not self.news:
            return []
        staying = list(self.rows)
        chunk, self.rows, self.news = self.end_batch(expired_ts=self.latest), staying, False
        return chunk


class ExpressionBatch(Batch):
    one_chunk = False
    counted = ()  # by the condition

    def take(self, row, now):
        self.counted = [*self.counted, row]
        if holds(self.window, row, (self.rows or [row])[0], self.counted, now):
            return self.collect(row)
        self.counted, alone = [row], not self.rows
        if not (alone or read(self.window.includes, row)):
            return self.end_batch(now) + self.collect(row)
        chunk = self.collect(row) + self.end_batch(now)
        if alone:
            return chunk + self.end_batch()
        self.current([row])  # it keeps its own time
        return chunk


def read(expression, row):
    return evaluate(expression, row, row.ts)


def holds(window, row, first, rows, now):
    results = [aggregate(each.function, [read(each.argument, old) for old in rows]) for each in window.aggregates]
    return evaluate(window.condition, replace(row, captures=[[first], [rows[-1]]]), now, results)


_KINDS = {
    type(None): Unwindowed,
    plan.ChunkWindow: Chunk,
    plan.CronWindow: Cron,
    plan.DelayWindow: Delay,
    plan.ExpressionBatchWindow: ExpressionBatch,
    plan.ExpressionWindow: Expression,
    plan.ExternalTimeBatchWindow: ExternalTimeBatch,
    plan.ExternalTimeWindow: ExternalTime,
    plan.FrequentWindow: Frequent,
    plan.HoppingWindow: Hopping,
    plan.InstantWindow: Instant,
    plan.LengthBatchWindow: LengthBatch,
    plan.LengthWindow: Length,
    plan.LossyFrequentWindow: LossyFrequent,
    plan.SessionWindow: Session,
    plan.SortWindow: Sort,
    plan.TimeBatchWindow: TimeBatch,
    plan.TimeLengthWindow: Time,
    plan.TimeWindow: Time,
}
