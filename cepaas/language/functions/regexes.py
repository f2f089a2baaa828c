"""`regex:` functions and `like`, on RE2, which never backtracks."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import re2  # type: ignore[import-untyped]

from cepaas.language.functions.signatures import Signature, joined

PATTERN_CHARACTERS_MAX = 1_000
GROUPS_MAX = 32
UNICODE_CLASSES_MAX = 16  # each has hundreds of ranges, and a pattern from a reading is compiled as it comes
MATCHES_MAX = 10_000
STEPS_MAX = 10_000_000  # a search takes at worst the text's length times the compiled pattern's


@lru_cache(maxsize=256)
def compiled(pattern: str) -> Any:
    if len(pattern) > PATTERN_CHARACTERS_MAX:
        raise ValueError(f"the pattern has more than {PATTERN_CHARACTERS_MAX:,} characters; shorten it")
    if pattern.lower().count(r"\p") > UNICODE_CLASSES_MAX:
        raise ValueError(f"the pattern has more than {UNICODE_CLASSES_MAX} Unicode classes; shorten it")
    options = re2.Options()
    options.log_errors, options.max_mem = False, 1 << 18
    try:
        regex = re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(f"bad pattern ({reason[:80]}); use RE2's syntax: no back-references or look-around") from None
    if regex.groups > GROUPS_MAX:
        raise ValueError(f"the pattern has more than {GROUPS_MAX} groups; write (?:...) for those not needed")
    return regex


def _affordable(pattern: str, text: str, searches: int = 1) -> Any:
    regex = compiled(pattern)
    if regex.programsize * len(text) * searches > STEPS_MAX:
        raise ValueError("the text is too long for this pattern")
    return regex


def _matches_in(pattern: str, text: str) -> Iterator[Any]:
    plain = set(pattern).isdisjoint("*+?{|")  # any other search may read on to the end of the text
    for count, match in enumerate(_affordable(pattern, text).finditer(text), 1):
        if count > MATCHES_MAX:
            raise ValueError("too many matches")
        _affordable(pattern, text, 1 if plain else count)
        yield match


def _find(pattern: str, text: str, start: int = 0) -> bool | None:
    return _affordable(pattern, text).search(text, start) is not None if 0 <= start <= len(text) else None


def group(pattern: str, text: str, number: int, unmatched: str | None = None) -> str | None:
    match = _affordable(pattern, text).search(text)
    if match is None:
        return unmatched
    return match.group(number) if number >= 0 else None


def split(text: str, pattern: str, index: int) -> str | None:
    """One of the parts between matches."""
    if index < 0:
        return None
    start, parts = 0, 0
    for match in _matches_in(pattern, text):
        if match.end() == 0:  # as in Java, an empty match at the start splits nothing off
            continue
        if parts == index:
            return text[start : match.start()]
        start, parts = match.end(), parts + 1
    return text[start:] if parts == index else None


def replace(text: str, pattern: str, replacement: str, most: int = -1) -> str:
    """As in Java, `$1` stands for a group, and a backslash makes the next character plain."""
    pieces = re.findall(r"\$([0-9])|\\?(.[^$\\]*)", replacement, re.DOTALL)
    result, end = "", 0
    for count, match in enumerate(_matches_in(pattern, text), 1):
        if count * len(pieces) > STEPS_MAX // 100:
            raise ValueError("too many replacements")
        groups = tuple(match.group(number) or "" for number in range(match.re.groups + 1))
        parts = [groups[int(number)] if number else plain for number, plain in pieces]
        result, end = joined([result, text[end : match.start()], *parts]), match.end()
        if count == most:
            break
    return result + text[end:]


@lru_cache(maxsize=256)
def _like_pattern(pattern: str) -> str:
    compiled_form = "(?s)" + "".join(
        {"%": ".*", "_": "."}.get(piece) or re2.escape(piece[-1])
        for piece in re.findall(r"\\?.", pattern[: PATTERN_CHARACTERS_MAX + 1], re.DOTALL)
    )
    if len(pattern) > PATTERN_CHARACTERS_MAX:
        raise ValueError(f"the pattern has more than {PATTERN_CHARACTERS_MAX:,} characters; shorten it")
    compiled(compiled_form)
    return compiled_form


def matches(pattern: str, text: str) -> bool:
    return _affordable(pattern, text).fullmatch(text) is not None


def _looking_at(pattern: str, text: str) -> bool:
    return _affordable(pattern, text).match(text) is not None


def _like(text: str, pattern: str) -> bool:
    return matches(_like_pattern(pattern), text)


LIKE = Signature("like", "string string", "bool", _like, {1: _like_pattern})
SIGNATURES = (
    Signature("regex:find", "string string int?", "bool", _find, {0: compiled}),
    Signature("regex:group", "string string int", "string", group, {0: compiled}),
    Signature("regex:lookingAt", "string string", "bool", _looking_at, {0: compiled}),
    Signature("regex:matches", "string string", "bool", matches, {0: compiled}),
)
