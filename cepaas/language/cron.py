"""Cron expressions as Siddhi has them, from Quartz: seconds come first and Sunday is day 1. Times are UTC."""

import re
from datetime import UTC, datetime, timedelta

from cronsim import CronSim, CronSimError

from cepaas.language.errors import Position

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY_NUMBER = re.compile(r"(?<![#/0-9])[1-7](?![0-9])")


def checked(at: Position, text: str) -> str:
    """The expression in the form that `next_ms` takes."""
    fields = text.replace("?", "*").split()
    if len(fields) == 7 and fields[6] == "*":
        fields.pop()
    example = "give second, minute, hour, day, month and weekday, as in '0 30 7 ? * MON-FRI'"
    if len(fields) != 6 or len(text) > 200:
        raise at.error("invalid", f"'{text[:40]}' is not a cron expression; {example}")
    fields[5] = _DAY_NUMBER.sub(lambda day: str(int(day[0]) - 1), fields[5])
    try:
        CronSim(expression := " ".join(fields), _EPOCH)
    except (CronSimError, ValueError) as error:
        raise at.error("invalid", f"'{text[:40]}' is not a cron expression ({error}); {example}") from None
    return expression


def next_ms(expression: str, after_ms: int) -> int | None:
    try:
        moment = next(CronSim(expression, _EPOCH + timedelta(seconds=after_ms // 1000)))
    except (StopIteration, OverflowError, ValueError):
        return None
    return (moment - _EPOCH) // timedelta(milliseconds=1)
