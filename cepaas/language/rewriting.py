"""Makes one expression out of another."""

from collections.abc import Mapping
from dataclasses import replace

from cepaas.language.expressions import Expression, Operation


def substituted(value: Expression, parts: Mapping[Expression, Expression]) -> Expression:
    if value in parts:
        return parts[value]
    if isinstance(value, Operation):
        return replace(value, arguments=tuple(substituted(argument, parts) for argument in value.arguments))
    return value
