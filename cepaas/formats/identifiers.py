"""Which fields of a reading, by their names alone, say whom it is about."""

import re

_IDENTIFIER = re.compile(r"(?i:patient|bed|room|meter|sensor|channel|mrn|.+_id)|.*[a-z](Id|ID)")
_PER_MESSAGE = re.compile(r"(?i:(message|msg|reading|event|sample|seq|sequence|packet|request|trace)_?id|seq|sequence)")


def names_somebody(attribute: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(attribute)) and not numbers_messages(attribute)


def numbers_messages(attribute: str) -> bool:
    return bool(_PER_MESSAGE.fullmatch(attribute))
