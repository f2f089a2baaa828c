"""What may be a password. Length counts; there are no rules about digits or capitals, which only breed "Password1!"."""

import re

from cepaas.core import limits
from cepaas.core.errors import Invalid

_WORDS = ("password", "passw0rd", "cepaas", "administrator", "admin", "welcome", "letmein", "changeme", "iloveyou")
_ROWS = ("01234567890", "abcdefghijklmnopqrstuvwxyz", "qwertyuiop", "asdfghjkl", "zxcvbnm", "1q2w3e4r5t6y7u8i9o0p")
_RUN_CHARACTERS_MIN = 4
_RUNS = {
    way[start:end]
    for row in _ROWS
    for way in (row, row[::-1])
    for start in range(len(way))
    for end in range(start + _RUN_CHARACTERS_MIN, len(way) + 1)
}
_UNOBVIOUS_CHARACTERS_MIN = 6


def check(password: str, tenant: str, user_name: str) -> None:
    shortest, longest = limits.PASSWORD_CHARACTERS_MIN, limits.PASSWORD_CHARACTERS_MAX
    if not shortest <= len(password) <= longest:
        raise Invalid(f"a password needs {shortest} to {longest} characters; a few unrelated words make a good one")
    if len(_without_the_obvious(password, tenant, user_name)) < _UNOBVIOUS_CHARACTERS_MIN:
        raise Invalid(
            "that password is easy to guess: it is mostly repeats, a run of keys, a common password, or the name of "
            "the user or the organisation; a few unrelated words make a good one"
        )


def _without_the_obvious(password: str, tenant: str, user_name: str) -> str:
    names = {name.lower() for name in (tenant, user_name, user_name.partition("@")[0]) if len(name) > 2}
    rest = password.lower()
    for part in sorted({*_WORDS, *_RUNS, *names}, key=lambda part: (-len(part), part)):
        rest = rest.replace(part, "")
    return re.sub(r"(.+?)\1+", r"\1", rest)
