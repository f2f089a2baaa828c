import ctypes
import math
import operator
import statistics
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from fractions import Fraction

from cepaas.language import expressions as x
from cepaas.language.schema import Type
from tests.engine.reference import functions

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}
TABLES = ContextVar("TABLES")  # the running interpreter's, for `in`
NARROW = {Type.INT: ctypes.c_int32, Type.LONG: ctypes.c_int64, Type.FLOAT: ctypes.c_float, Type.DOUBLE: ctypes.c_double}


@dataclass(eq=False)
class Row:
    """An event, or a match. `causes` are the raw events behind it; a raw event is its own cause."""

    ts: int
    values: tuple = ()
    causes: list = field(default_factory=list)
    captures: list = field(default_factory=list)
    stream: str = ""
    stored: "Row | None" = None  # the table's row that it is being compared with


def evaluate(expression, row, now, aggregated=(), selected=()):
    def of(operand):
        return evaluate(operand, row, now, aggregated, selected)

    match expression:
        case None:
            return True
        case x.Constant(_, value):
            return value
        case x.Field(_, column):
            return row.values[column]
        case x.Stored(_, column):
            return row.stored.values[column]
        case x.Selected(_, column):
            return selected[column]
        case x.Aggregated(_, slot):
            return aggregated[slot]
        case x.Captured(_, capture, index, column):
            events = row.captures[capture]
            if not -len(events) <= index < len(events):
                return None
            return events[index] if column is None else events[index].values[column]
        case x.Collected(_, capture, column):
            return [event.values[column] for event in row.captures[capture]]
        case x.IsNull(_, (operand,)):
            return of(operand) is None
        case x.Logic(_, operands, name):
            truths = [bool(of(operand)) for operand in operands]
            return {"and": all(truths), "or": any(truths), "not": not truths[0]}[name]
        case x.Comparison(_, operands, name):
            left, right = map(of, operands)
            holds = left is not None and right is not None and COMPARISONS[name.replace("!", "=")](left, right)
            return not holds if name == "!=" else holds
        case x.Arithmetic(kind, operands, name):
            return arithmetic(kind, name, *map(of, operands))
        case x.Convert(kind, (operand,)):
            return convert(kind, of(operand))
        case x.InTable(_, (condition,), table):
            rows = (replace(row, stored=stored) for stored in TABLES.get()[table])
            return any(evaluate(condition, each, now, aggregated, selected) for each in rows)
        case x.Ranges(_, conditions, labels):
            return tuple(dict.fromkeys(label for label, test in zip(labels, conditions, strict=True) if of(test)))
        case x.Call(_, _, "currentTimeMillis"):
            return now
        case x.Call(_, operands, "eventTimestamp"):
            event = of(operands[0]) if operands else row
            return event and event.ts
        case x.Call(_, (operand, kind), "instanceOf"):
            return of(operand) is not None and operand.type == kind.value
        case x.Call(_, operands, name):
            return functions.call(name, [of(operand) for operand in operands])
    raise NotImplementedError(expression)


def arithmetic(kind, name, left, right):
    if left is None or right is None or (name in "/%" and right == 0):
        return None
    if kind in (Type.INT, Type.LONG):
        whole = math.trunc(Fraction(left, right or 1))
        results = {"/": whole, "%": left - whole * right}
    else:
        results = {"/": left / (right or 1), "%": math.fmod(left, right or 1)}
    return NARROW[kind]((results | {"+": left + right, "-": left - right, "*": left * right})[name]).value


def convert(kind, value):
    if value is None or kind is Type.OBJECT:
        return value
    if kind is Type.BOOL:
        return value == 1
    if kind is Type.INT and isinstance(value, float):
        return int(min(max(value, -(2**31)), 2**31 - 1))
    if kind is Type.STRING:
        assert type(value) is int, "the referee writes only whole numbers as text"
        return str(value)
    return NARROW[kind](int(value) if kind in (Type.INT, Type.LONG) else value).value


def aggregate(function, values):
    present = [value for value in values if value is not None]
    match function.removesuffix("Forever"):
        case "count":
            return len(values)
        case "distinctCount":
            return len(set(values))
        case "series" | "lastTwo":
            return values
        case "sorted":
            return sorted(present)
        case "unionSet":
            return list(dict.fromkeys(member for members in present for member in members))
        case "and":
            return bool(present) and all(present)
        case "or":
            return any(present)
        case _ if not present:
            return None
        case "sum":
            return math.fsum(present) if isinstance(present[0], float) else ctypes.c_int64(sum(present)).value
        case name:
            return {"avg": statistics.fmean, "stdDev": statistics.pstdev, "min": min, "max": max}[name](present)
