"""What a device can be told to do. The server and the command line both take it from here."""

from enum import StrEnum


class Kind(StrEnum):
    MESSAGE = "message"
    RING = "ring"
    LOCATE = "locate"
    LOCK = "lock"
    WIPE = "wipe"
    CONFIGURE = "configure"


CRITICAL = frozenset({Kind.LOCK, Kind.WIPE})  # on a personal device, these need its PIN
