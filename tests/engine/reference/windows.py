"""Each window turns arriving rows, and its timer, into chunks of (kind, row)."""

from cepaas.language import windows as plan
from cepaas.language.plan import Rows

RESET = None


class Window:
    def __init__(self, window):
        self.window = window
        self.rows = []
        self.previous = []
        self.due = None
        self.ahead = False  # the rows come from a timer that fires before this window's would

    def receive(self, rows, now):
        chunks = [self.take(row, now) for row in rows]
        return chunks if isinstance(self.window, plan.LengthBatchWindow) else [[item for c in chunks for item in c]]

    def take(self, row, now):
        arrives = [(Rows.CURRENT, row)]
        match self.window:
            case None:
                return arrives
            case plan.LengthWindow(length):
                self.rows.append(row)
                return ([(Rows.EXPIRED, self.rows.pop(0))] if len(self.rows) > length else []) + arrives
            case plan.TimeWindow(duration):
                expired = self.expire(now)
                self.rows.append(row)
                self.due = self.due or max(self.rows[0].ts + duration, now)
                return expired + arrives
            case plan.LengthBatchWindow(length, streaming=True):
                ended = self.end_batch() if len(self.rows) == length else []
                self.rows.append(row)
                return ended + arrives
            case plan.LengthBatchWindow(length):
                self.rows.append(row)
                return self.end_batch() if len(self.rows) == length else []
            case plan.TimeBatchWindow(duration, start, streaming):
                if self.due is None and start is None:
                    self.due = now + duration
                elif self.due is None:
                    self.due = (
                        now
                        if self.ahead and (now - start) % duration == 0
                        else now + duration - (now - start) % duration
                    )
                self.rows.append(row)
                return arrives if streaming else []

    def fire(self, now):
        if isinstance(self.window, plan.TimeBatchWindow):
            self.due += self.window.duration_ms
            return self.end_batch()
        expired = self.expire(now)
        self.due = max(self.rows[0].ts + self.window.duration_ms, now) if self.rows else None
        return expired

    def expire(self, now):
        expired = []
        while self.rows and self.rows[0].ts + self.window.duration_ms <= now:
            expired.append((Rows.EXPIRED, self.rows.pop(0)))
        return expired

    def end_batch(self):
        batch, self.rows = self.rows, []
        old, new = (batch, []) if self.window.streaming else (self.previous, batch)
        self.previous = new
        return [*((Rows.EXPIRED, row) for row in old), (RESET, None), *((Rows.CURRENT, row) for row in new)]
