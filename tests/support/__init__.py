"""What tests of every part share."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
PATIENCE_SECONDS = 30

_ports_given = set()


def _missing(what):
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(what)
    pytest.skip(what)


def require(program, package=None):
    """The path of a program. Without it the test is skipped or, in CI, fails."""
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    return path or _missing(f"needs {program}: install the {package or program} package")


def shared(name):
    """The path of outside data, which lives beside the checkout. Without it the test is skipped or, in CI, fails."""
    path = SHARED / name
    return path if path.exists() else _missing(f"needs {path}")


def free_port():
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def wait_until(condition, what="the condition"):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return value
