"""A stranger's text, made fit to keep and to show."""

import re

_SERVER_MADE_SECRET = re.compile(r"(cepaas_[a-z_]+_)[0-9a-f]{32,}")  # pasted where an id belongs


def printable(text: str, characters_max: int) -> str:
    """It must not pass for a second entry, or steer the reader's terminal."""
    text = _SERVER_MADE_SECRET.sub(r"\1…", text[: 2 * characters_max])
    escaped = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return escaped[:characters_max]
