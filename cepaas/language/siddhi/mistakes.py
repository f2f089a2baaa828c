"""Turns the parser's complaint into a message that says what would work."""

import difflib
import re

from lark import Lark, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from cepaas.language.errors import Position, QueryError

_WORD = re.compile(r"""\w+|'[^'\r\n]*'|"[^"\r\n]*"|->|&&|\|\||<>|//|/\*|\S""")
_OPERATORS = {"AND", "OR", "IN", "IS", "LIKE", "EQUALITY", "RELATION", "SIGN", "FACTOR"}
_DESCRIPTIONS = {
    "NAME": "a name",
    "NUMBER": "a number",
    "STRING": "text in quotes",
    "UNIT": "a unit of time (millisec, sec, min, hour, day)",
    "SIGN": "a sign",
    "SCRIPT": "a script in braces",
    "$END": "the end of the app",
}

# What people write by habit from other languages: the word found, the token that must be possible there, the advice.
_HABITS = (
    ("where", "SELECT", 'filter in square brackets after the stream, as in "from Vitals[hr > 100]"'),
    ("=", "EQUALITY", 'compare with "=="'),
    ("<>", "", 'write "!="'),
    ("&&", "AND", 'write "and"'),
    ("||", "OR", 'write "or"'),
    ("!", "NOT", 'write "not"'),
    ("not", "NULL", 'write "not (value is null)"'),
    ("not", "LIKE", 'put "not" before the whole test, as in "not (name like \'a%\')"'),
    ("between", "RELATION", 'compare twice, as in "hr >= 60 and hr <= 100"'),
    ("when", "AS", "write ifThenElse(condition, value, other)"),
    (".", "HASH", 'a window follows "#", as in "Vitals#window.time(1 min)"'),
    ("within", "RPAR", '"within" goes at the end of the whole pattern, outside any brackets'),
    ("select", "JOIN", 'only the sides of a join are named with "as"; drop it, or add the join'),
    ("//", "", 'a comment starts with "--"'),
    ("/*", "", 'the comment is not closed; end it with "*/"'),
    ("'", "", "the text is not closed; end it with ' on the same line"),
    ('"', "", 'the text is not closed; end it with " on the same line'),
    ("select", "FROM", 'a query starts with "from": from Vitals select hr insert into Out'),
    ("group", "ORDER", '"group by" comes before "having"'),
    ("from", "SEMICOLON", 'end the statement before it with ";"'),
    ("define", "SEMICOLON", 'end the statement before it with ";"'),
    ("partition", "SEMICOLON", 'end the statement before it with ";"'),
    (";", "INSERT", 'a query ends with "insert into" and a stream'),
    ("", "INSERT", 'a query ends with "insert into" and a stream'),
    ("", "END", 'a partition ends with "end"'),
    *((quote, "", "use straight quotes: '") for quote in "\u2018\u2019\u201c\u201d"),
)


def explain(error: UnexpectedInput, source: str, parser: Lark, keywords: dict[str, str]) -> QueryError:
    assert isinstance(error, UnexpectedToken | UnexpectedCharacters)
    at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
    offset = len(source.rstrip()) if at_end else error.pos_in_stream or 0
    if source[offset - 1 : offset + 1] in ("<>", "//"):  # the first half passed as an operator
        offset -= 1
    word = match.group()[:40] if (match := _WORD.match(source, offset)) else ""
    possible = error.interactive_parser.accepts()  # type: ignore[no-untyped-call]

    found = f"found {word!r}" if word.startswith('"') or not word.isprintable() else f'found "{word}"'
    at = Position(source.count("\n", 0, offset) + 1, offset - source.rfind("\n", 0, offset))
    if word == "(" and source[:offset].lower().rsplit(maxsplit=1)[-1:] == ["in"]:
        return at.error("syntax", f'{found}; "in" takes a table, so for a list write "a == 1 or a == 2"')
    advice = _advice(word.lower(), possible, keywords) or f"expected {_listed(possible, parser, keywords)}"
    return at.error("syntax", f"{found if word else 'the app ends too early'}; {advice}")


def _advice(word: str, possible: set[str], keywords: dict[str, str]) -> str | None:
    for habit, needs, advice in _HABITS:
        if word == habit and (not needs or needs in possible):
            return advice
    if word.startswith(("'", '"')) and possible == {"NUMBER"}:
        return "write the amount without quotes, as in 5 min"
    words = sorted(keywords[name] for name in possible if name in keywords)
    if "UNIT" in possible:
        words += ["millisec", "sec", "min", "hour", "day"]
    close = difflib.get_close_matches(word, words, n=1, cutoff=0.7)
    return f'did you mean "{close[0]}"?' if close else None


def _listed(possible: set[str], parser: Lark, keywords: dict[str, str]) -> str:
    if {"NAME", "NUMBER", "STRING"} <= possible:
        return "a value"
    choices = []
    if "EQUALITY" in possible:
        possible, choices = possible - _OPERATORS - {"LPAR", "LSQB", "DOT", "COLON"}, ["an operator"]
    for name in sorted(possible):
        choices.append(_DESCRIPTIONS.get(name) or f'"{keywords.get(name) or parser.get_terminal(name).pattern.value}"')
    return choices[0] if len(choices) == 1 else f"{', '.join(choices[:-1])} or {choices[-1]}"
