"""Every function and aggregate that an app may call, with the rule that types a call of it."""

from collections.abc import Callable
from functools import partial

from cepaas.language.expressions import Expression
from cepaas.language.functions import core, dates, extensions, maths, regexes, series, strings
from cepaas.language.functions.core import Use
from cepaas.language.functions.signatures import Signature, applied
from cepaas.language.plan import Aggregate
from cepaas.language.schema import Type


def _set_of(value: object) -> list[object] | None:
    return None if isinstance(value, list | dict) else [value]


def _size(members: object) -> int | None:
    return 0 if members is None else len(members) if isinstance(members, list) else None


SIGNATURES = (
    Signature("createSet", "object", "object", _set_of, takes_null=True),
    Signature("sizeOfSet", "object", "int", _size, takes_null=True),
    Signature("nullIf", "T T*", "T", lambda value, *sentinels: None if value in sentinels else value, takes_null=True),
    *strings.SIGNATURES,
    *maths.SIGNATURES,
    *dates.SIGNATURES,
    *regexes.SIGNATURES,
)
_FUNCTIONS = core.FUNCTIONS | {
    each.name: partial(applied, [form for form in SIGNATURES if form.name == each.name]) for each in SIGNATURES
}


def function(name: str) -> Callable[[Use], Expression] | None:
    if ":" in name and isinstance(added := extensions.installed().get(name), extensions.Function):
        compute = partial(extensions.guarded, added, added.compute)
        return partial(applied, [Signature(name, " ".join(added.takes), added.returns, compute)])
    return _FUNCTIONS.get(name)


def aggregate(name: str) -> Callable[[Use], Aggregate] | None:
    if name == "unionSet":
        return partial(_aggregate, "object", "object")
    if ":" in name and isinstance(added := extensions.installed().get(name), extensions.Aggregate):
        return partial(_aggregate, added.takes, added.returns)
    return core.AGGREGATES.get(name)


def names() -> list[str]:
    return [*core.AGGREGATES, "unionSet", *series.AGGREGATES, *_FUNCTIONS, *extensions.installed()]


def _aggregate(takes: str, returns: str, use: Use) -> Aggregate:
    (argument,) = applied([Signature(use.name, takes, returns, id)], use).operands
    return Aggregate(use.name, argument, Type(returns))
