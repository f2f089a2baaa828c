"""Argon2 for what people choose. It is slow on purpose, so it gets a few threads of its own and a bounded line."""

import asyncio
import threading
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from cepaas.core import limits
from cepaas.core.errors import Throttled

# One of OWASP's settings for Argon2id. The small one, since the server may share two cores with its engine.
_hasher = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
# It matches nothing, and takes as long to say so as a real hash does.
_DECOY = f"$argon2id$v=19$m={_hasher.memory_cost},t={_hasher.time_cost},p={_hasher.parallelism}${'A' * 22}${'A' * 43}"

_threads = ThreadPoolExecutor(limits.HASHES_AT_ONCE_MAX, thread_name_prefix="argon2")
_line = threading.BoundedSemaphore(limits.HASHES_WAITING_MAX)

Result = TypeVar("Result")


async def hash_secret(text: str) -> str:
    return await in_turn(lambda: hash_now(text))


async def matches(stored: str | None, text: str) -> bool:
    return await in_turn(lambda: matches_now(stored, text))


async def in_turn(work: Callable[[], Result]) -> Result:
    """Run work that hashes."""
    if not _line.acquire(blocking=False):
        raise Throttled("too many passwords are being checked at once; try again in a moment", 1)
    try:
        return await asyncio.wrap_future(_threads.submit(work))
    finally:
        _line.release()


def hash_now(text: str) -> str:
    return _hasher.hash(_encode(text))


def matches_now(stored: str | None, text: str) -> bool:
    """With nothing stored it does the same work, so that timing does not tell who exists."""
    try:
        return _hasher.verify(stored or _DECOY, _encode(text))
    except VerifyMismatchError:
        return False


def is_outdated(stored: str) -> bool:
    return _hasher.check_needs_rehash(stored)


def _encode(text: str) -> bytes:
    # Keyboards differ on whether "é" is one character or two.
    return unicodedata.normalize("NFKC", text).encode(errors="surrogatepass")
