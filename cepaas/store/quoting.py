"""A stranger's text, made fit to keep and to show."""

import re

TEXT_CHARACTERS_MAX = 300

_SERVER_MADE_SECRET = re.compile(r"(cepaas_[a-z_]+_)[0-9a-f]{32,}")  # pasted where an id belongs


def printable(text: str) -> str:
    """It must not pass for a second entry, or steer the reader's terminal."""
    text = _SERVER_MADE_SECRET.sub(r"\1…", text[: 2 * TEXT_CHARACTERS_MAX])
    escaped = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return escaped[:TEXT_CHARACTERS_MAX]
