"""Find the objects in a JSON file of any length: JSON Lines, an array, or indented objects one after another."""

import re
from collections.abc import Iterable, Iterator

from cepaas.formats.lines import LINE_CHARACTERS_MAX, whole
from cepaas.formats.lookahead import Lookahead
from cepaas.formats.options import RecordingError
from cepaas.formats.values import show

_COMMENTS = ("#", "//")
_JSON_START = re.compile(r"\{|\[\s*(?:[{\]]|$)")
_GAP = re.compile(r"[\s,]*+")
_UP_TO_A_BRACE = re.compile(r'(?:[^"{}]++|"(?:[^"\\\n]++|\\.)*+")*+')


def is_json(lines: Lookahead[str]) -> bool:
    return _JSON_START.match(next(_significant(lines), "").lstrip()) is not None


def object_texts(lines: Lookahead[str]) -> Iterator[tuple[int, str]]:
    """The line on which each object starts, and its text, which may yet turn out to be invalid."""
    ahead = _significant(lines)
    first = next(ahead, "").strip()
    # A first line that is cut short is still JSON Lines if another object starts right below it.
    if first.startswith("{") and (first.endswith("}") or next(ahead, "").startswith("{")):
        return _one_a_line(lines)
    return _by_braces(lines)


def _significant(lines: Lookahead[str]) -> Iterator[str]:
    return (line for line in lines.ahead() if line.strip() and not line.lstrip().startswith(_COMMENTS))


def _one_a_line(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, 1):
        text = whole(line, number).strip().removesuffix(",")
        if text and not text.startswith(_COMMENTS):
            yield number, text


def _by_braces(pieces: Iterable[str]) -> Iterator[tuple[int, str]]:
    number = start_number = 1
    arrays = depth = size = 0
    parts: list[str] = []  # the current object's earlier lines
    unfinished = ""  # a string that the end of a piece cut in two
    for piece in pieces:
        text, unfinished = unfinished + piece, ""
        start = 0
        at = len(text) if not depth and text.lstrip().startswith(_COMMENTS) else 0
        while (at := _skip(_UP_TO_A_BRACE if depth else _GAP, text, at)) < len(text):
            char = text[at]
            if char == "{":
                if not depth:
                    start, start_number = at, number
                depth += 1
            elif depth and char == "}":
                depth -= 1
                if not depth:
                    yield start_number, "".join(parts) + text[start : at + 1]
                    parts, size = [], 0
            elif depth and not text.endswith("\n"):
                text, unfinished = text[:at], text[at:]
            elif depth:
                raise RecordingError("not valid JSON: a string has no closing quote", number)
            elif char == "[" or (char == "]" and arrays):
                arrays += 1 if char == "[" else -1
            else:
                raise RecordingError(f"expected a JSON object, but found {show(text[at:].strip())}", number)
            at += 1
        if depth:
            parts.append(text[start:])
            size += len(text) - start
            if size + len(unfinished) > LINE_CHARACTERS_MAX:
                raise RecordingError(f"the object is longer than {LINE_CHARACTERS_MAX} characters", start_number)
        number += piece.endswith("\n")
    if depth or arrays:
        raise RecordingError("the file ends in the middle of its JSON; was it cut short?", start_number)


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at
