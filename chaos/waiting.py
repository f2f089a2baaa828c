"""Every step of a run waits for a condition, so a slow machine changes only how long the run takes."""

import time
from collections.abc import Callable

PATIENCE_SECONDS = 120
LOOK_SECONDS = 0.02


class Broken(Exception):
    """The server did not behave, in a way that ends the run before there is anything to compare."""


def wait_for(condition: Callable[[], object], what: str, look_seconds: float = LOOK_SECONDS) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise Broken(f"waited {PATIENCE_SECONDS} s in vain for {what}")
        time.sleep(look_seconds)
