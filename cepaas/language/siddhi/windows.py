"""`#window.name(arguments)` to a window of the plan."""

from collections.abc import Callable

from cepaas.language import limits
from cepaas.language.errors import suggest
from cepaas.language.expressions import Constant
from cepaas.language.functions import Use
from cepaas.language.schema import INTEGRAL
from cepaas.language.siddhi.syntax import Node
from cepaas.language.siddhi.values import Translator, arguments_of, qualified_name
from cepaas.language.windows import LengthBatchWindow, LengthWindow, TimeBatchWindow, TimeWindow, Window

_UNSUPPORTED = (
    "batch",
    "cron",
    "delay",
    "expression",
    "expressionBatch",
    "externalTime",
    "externalTimeBatch",
    "frequent",
    "hopping",
    "lossyFrequent",
    "session",
    "sort",
    "timeLength",
)


def window(node: Node, translator: Translator) -> Window:
    call = node["call"]
    name = qualified_name(call)
    if name in _UNSUPPORTED or ":" in name:
        raise call.at.unsupported(f'the window "{name}"', f"the windows are {', '.join(_WINDOWS)}")
    if name not in _WINDOWS:
        raise call.at.error("unknown-name", f'there is no window "{name}"; {suggest(name, _WINDOWS)}')
    return _WINDOWS[name](Use(call.at, name, tuple(translator.value(argument) for argument in arguments_of(call))))


def _length(use: Use) -> Window:
    use.expect("10", 1)
    return LengthWindow(_rows(use))


def _time(use: Use) -> Window:
    use.expect("1 min", 1)
    return TimeWindow(_whole(use, 0, "a duration above zero, such as 1 min", least=1))


def _length_batch(use: Use) -> Window:
    use.expect("10", 1, 2)
    return LengthBatchWindow(_rows(use), _streaming(use, 1))


def _time_batch(use: Use) -> Window:
    arguments = use.expect("1 min", 1, 3)
    duration_ms = _whole(use, 0, "a duration above zero, such as 1 min", least=1)
    aligned = len(arguments) == 3 or (len(arguments) == 2 and arguments[1].type in INTEGRAL)
    start_ms = _whole(use, 1, "a start time in milliseconds, such as 0", least=0) if aligned else None
    return TimeBatchWindow(duration_ms, start_ms, _streaming(use, 2 if aligned else 1))


def _rows(use: Use) -> int:
    rows = _whole(use, 0, "a number of events above zero, such as 10", least=1)
    if rows > limits.COUNT_MAX:
        raise use.at.error("limit", f"a window may hold at most {limits.COUNT_MAX:,} events")
    return rows


def _whole(use: Use, position: int, what: str, least: int) -> int:
    argument = use.arguments[position]
    if not (isinstance(argument, Constant) and argument.type in INTEGRAL and int(argument.value) >= least):
        raise use.at.error("type", f"argument {position + 1} of the window {use.name} must be a constant: {what}")
    return int(argument.value)


def _streaming(use: Use, position: int) -> bool:
    if position == len(use.arguments):
        return False
    argument = use.arguments[position]
    if not (isinstance(argument, Constant) and isinstance(argument.value, bool)):
        raise use.at.error("type", f"argument {position + 1} of the window {use.name} must be true or false")
    return argument.value


_WINDOWS: dict[str, Callable[[Use], Window]] = {
    "length": _length,
    "lengthBatch": _length_batch,
    "time": _time,
    "timeBatch": _time_batch,
}
