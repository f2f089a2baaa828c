"""`str:` functions. Positions count characters from 0."""

import re
from functools import partial

from cepaas.language.functions.regexes import compiled, group, matches, replace, split
from cepaas.language.functions.signatures import TEXT_CHARACTERS_MAX, Signature, joined

_BLANKS = "".join(map(chr, range(33)))  # what Java trims


def _substring(text: str, start: int, length: int | None = None) -> str | None:
    end = len(text) if length is None else start + length
    return text[start:end] if 0 <= start <= end <= len(text) else None


def _matched(text: str, pattern: str, number: int = 0) -> str | None:
    return group(pattern, text, number, unmatched="")


def _repeat(text: str, times: int) -> str | None:
    return text * times if len(text) * times <= TEXT_CHARACTERS_MAX else None


def _filled(template: str | None, *values: str | None) -> str | None:
    """`{{1}}` stands for the first value. A null fills in nothing, so that an alarm's text is never lost to one."""
    if template is None or len(template) > TEXT_CHARACTERS_MAX:
        return None
    parts = re.split(r"\{\{([1-9][0-9]{0,2})\}\}", template)
    parts[1::2] = [values[int(number) - 1] or "" for number in parts[1::2]]
    return joined(parts)


def _hex(text: str) -> str | None:
    return "".join(f"{ord(each):x}" for each in text) if len(text) <= TEXT_CHARACTERS_MAX else None


def _compare(first: str, second: str) -> int:
    differences = (ord(one) - ord(other) for one, other in zip(first, second, strict=False) if one != other)
    return next(differences, len(first) - len(second))


SIGNATURES = (
    Signature("str:charAt", "string int", "string", lambda text, index: _substring(text, index, 1)),
    Signature("str:charFrequency", "string string", "long", lambda text, part: text.count(part) if part else 0),
    Signature("str:concat", "text*", "string", lambda *parts: joined([part or "" for part in parts]), takes_null=True),
    Signature("str:contains", "string string", "bool", lambda text, part: part in text),
    Signature("str:equalsIgnoreCase", "string string", "bool", lambda one, other: one.lower() == other.lower()),
    Signature("str:fillTemplate", "string text*", "string", _filled, takes_null=True),
    Signature("str:hex", "string", "string", _hex),
    Signature("str:length", "string", "int", len),
    Signature("str:lower", "string", "string", str.lower),
    Signature("str:regexp", "string string", "bool", lambda text, pattern: matches(pattern, text), {1: compiled}),
    Signature("str:repeat", "string int", "string", _repeat),
    Signature("str:replaceAll", "string string string", "string", replace, {1: compiled}),
    Signature("str:replaceFirst", "string string string", "string", partial(replace, most=1), {1: compiled}),
    Signature("str:reverse", "string", "string", lambda text: text[::-1]),
    Signature("str:split", "string string int", "string", split, {1: compiled}),
    Signature("str:strcmp", "string string", "int", _compare),
    Signature("str:substr", "string int int?", "string", _substring),
    Signature("str:substr", "string string int?", "string", _matched, {1: compiled}),
    Signature("str:trim", "string", "string", lambda text: text.strip(_BLANKS)),
    Signature("str:unhex", "string", "string", lambda text: bytes.fromhex(text).decode("latin-1")),
    Signature("str:upper", "string", "string", str.upper),
)
