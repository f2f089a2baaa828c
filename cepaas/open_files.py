"""The process's limit on open files, which bounds its connections."""

import contextlib
import resource

_FILES_BESIDE_SOCKETS = 256


def make_room_for(connections: int) -> int:
    """Raise the limit on open files, which is often 1,024, and return how many connections it leaves room for."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return connections
    wanted = connections + _FILES_BESIDE_SOCKETS
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if allowed > soft:
        with contextlib.suppress(ValueError, OSError):  # macOS has a ceiling below the hard limit that it reports
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
            soft = allowed
    return min(connections, max(soft - _FILES_BESIDE_SOCKETS, soft // 2))
