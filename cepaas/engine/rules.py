"""What a query's constant predicates demand of an event, so that many queries can be indexed on them."""

from typing import Any

from cepaas.engine.equalities import unwidened
from cepaas.language.expressions import Comparison, Constant, Expression, Field, Logic
from cepaas.language.plan import Pattern, Query, Scan

Required = dict[int, frozenset[Any]]


def required_values(query: Query, stream: str) -> Required:
    """For some columns, the only values with which an event of the stream can make a difference to the query."""
    source = query.source
    if isinstance(source, Scan):
        return _of(source.condition)
    if isinstance(source, Pattern) and not source.contiguous:  # in a sequence, any event can break a match
        return either([_of(capture.condition) for capture in source.captures if capture.stream.name == stream])
    return {}


def either(alternatives: list[Required]) -> Required:
    shared = [column for column in alternatives[0] if all(column in each for each in alternatives)]
    return {column: frozenset().union(*(each[column] for each in alternatives)) for column in shared}


def _of(condition: Expression | None) -> Required:
    match condition:
        case Comparison(_, operands, "=="):
            match tuple(map(unwidened, operands)):
                case (Field(_, column), Constant(_, value)) | (Constant(_, value), Field(_, column)):
                    return {column: frozenset({value})}
        case Logic(_, operands, "and"):
            return {column: values for operand in operands for column, values in _of(operand).items()}
        case Logic(_, operands, "or"):
            return either(list(map(_of, operands)))
    return {}
