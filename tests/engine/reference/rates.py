"""Output rates, around an instance of a query. Its rows say their `group`, and whether something has `gone`."""

from collections import Counter

from cepaas.language.plan import Rows


class Limited:
    def __init__(self, instance, now):
        self.instance = instance
        self.query, self.windows = instance.query, instance.windows
        self.rate = rate = instance.query.rate
        self.tick = now + rate.period_ms if rate.period_ms and rate.keeps != "first" else None
        self.rows = []  # since the last release or, for a snapshot, ever
        self.seen = Counter()
        self.passed_at = {}

    @property
    def due(self):
        return min((due for due in (self.instance.due, self.tick) if due is not None), default=None)

    def receive(self, rows, now):
        return (self.take(chunk, now) for chunk in self.instance.receive(rows, now))

    def fire(self, now):
        if self.instance.due == now:
            return (self.take(chunk, now) for chunk in self.instance.fire(now))
        self.tick += self.rate.period_ms
        return [self.snapshot() if self.rate.keeps == "snapshot" else self.release()]

    def take(self, chunk, now):
        if self.rate.keeps == "first":
            return [row for row in chunk if self.is_first(row.group, now)]
        released = []
        for row in chunk:
            self.rows.append(row)
            if len(self.rows) == self.rate.events:
                released += self.release()
        return released

    def is_first(self, group, now):
        if self.rate.events:
            self.seen[group] += 1
            return (self.seen[group] - 1) % self.rate.events == 0
        if group in self.passed_at and now < self.passed_at[group] + self.rate.period_ms:
            return False
        self.passed_at[group] = now
        return True

    def release(self):
        rows, self.rows = self.rows, []
        return list({row.group: row for row in rows}.values()) if self.rate.keeps == "last" else rows

    def snapshot(self):
        selection, shown = self.query.selection, {}
        by_group = selection.aggregates or selection.group_by or self.query.inserts is not Rows.ALL
        for position, row in enumerate(self.rows):
            if not row.gone:
                shown[row.group if by_group else position] = row
            elif by_group:
                shown.pop(row.group, None)
            else:
                shown.pop(next((at for at, old in shown.items() if old.values == row.values), None), None)
        return list(shown.values())
