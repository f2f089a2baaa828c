"""What the editor knows of each language: how to colour it, and how an app in it begins."""

from typing import NamedTuple


class Token(NamedTuple):
    """The patterns are JavaScript's. The first that matches wins, and only `exact` ones mind the case."""

    kind: str  # queries.css has a colour for each
    pattern: str
    until: str = ""  # the text that ends it, on this line or a later one
    exact: bool = False


class Language(NamedTuple):
    title: str
    starter: str = ""
    line_comment: str = ""
    tokens: tuple[Token, ...] = ()


def _words(words: str) -> str:
    return rf"(?:{'|'.join(words.split())})\b"


_SIDDHI_KEYWORDS = """
    aggregate aggregation all and as asc at begin by current define delete desc end events every expired first for from
    full function group having in inner insert into is join last left like limit not of offset on or order outer output
    partition per return right select set snapshot stream table trigger unidirectional update window with within
"""
_SIDDHI_UNITS = "years? months? weeks? days? hours? min(?:utes?)? sec(?:onds?)? millisec(?:onds?)?"

_SIDDHI = Language(
    "SiddhiQL",
    starter="""\
-- 1. Name a stream that your devices send to, and the attributes you need.
define stream HR (patient string, value int);

-- 2. Say what to look for. A query's name shows in the graph.
@info(name='racing')
from HR[value > 120]
select patient, value as heartRate
-- 3. What it inserts is kept in the history, and published over MQTT.
insert into Racing;
""",
    line_comment="--",
    tokens=(
        Token("comment", r"--.*"),
        Token("comment", r"/\*", until="*/"),
        Token("string", '"""', until='"""'),
        Token("string", r""""[^"]*"?|'[^']*'?"""),
        Token("meta", r"@\w+(?::\w+)?"),
        Token("meta", r"#window\.\w+|#?\w+:[a-z]\w*(?=\()"),
        Token("number", rf"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?(?:\s*{_words(_SIDDHI_UNITS)}|[lfd]\b)?"),
        Token("number", _words("true false null")),
        Token("name", r"\.\w+|`[^`]*`?"),  # so that `a.last` is no keyword
        Token("keyword", rf"->|{_words(_SIDDHI_KEYWORDS)}"),
        Token("typeName", _words("string int long float double bool object")),
        Token("className", r"#?[A-Z]\w*", exact=True),  # streams and tables, by custom
        Token("meta", r"#?\w+(?=\()"),
        Token("name", r"\w+"),
    ),
)

DEFAULT = "siddhi"
LANGUAGES = {"siddhi": _SIDDHI}


def of(language: str) -> Language:
    """One that has no entry is edited as plain text."""
    return LANGUAGES.get(language) or Language(language)
