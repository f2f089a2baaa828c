from tests.engine.reference.values import Row


class Ticker:
    """A trigger, which gives its query rows as a pattern gives matches."""

    def __init__(self, trigger, now):
        self.trigger = trigger
        self.due = self.after(now) if trigger.period_ms or trigger.cron else now

    def after(self, now):
        if self.trigger.cron:
            seconds, *rest = self.trigger.cron.split()
            assert set(rest) == {"*"}, "the referee reads only a list of seconds"
            return next(1000 * s for s in range(now // 1000 + 1, now // 1000 + 61) if str(s % 60) in seconds.split(","))
        return now + self.trigger.period_ms if self.trigger.period_ms else None

    def fire(self, now):
        self.due = self.after(now)
        return [Row(now)]
