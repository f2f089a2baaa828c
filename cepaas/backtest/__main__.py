"""The process of one backtest. See `results.Order`."""

import os
import resource
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from sqlalchemy.exc import OperationalError

from cepaas.backtest import running
from cepaas.backtest.results import Failure, Findings, Order
from cepaas.store import Database, StoreError

_NICENESS = 10
_PROGRESS_SECONDS = 0.2


def main() -> None:
    order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order)
    threading.Thread(target=_end_with_core, daemon=True).start()
    _give_way(order.allowance.memory_bytes)
    with os.fdopen(order.findings_fd, "wb") as file:
        file.write(msgspec.msgpack.encode(_find(order)))
    os._exit(0)  # an orderly exit would free the apps' state an object at a time, while its user waits


def _find(order: Order) -> Findings:
    due_s = 0.0

    def tell(progress: float) -> None:
        nonlocal due_s
        if time.monotonic() >= due_s:
            due_s = time.monotonic() + _PROGRESS_SECONDS
            print(f"{progress:.4f}", flush=True)

    try:
        with closing(Database(order.database_url)) as database:
            return running.run(database, order.backtest, order.file_fd, order.allowance, tell)
    except (Failure, StoreError) as failure:
        return Findings(str(failure))
    except OperationalError:
        return Findings("the database stopped answering; run it again")
    except MemoryError:
        pass  # the exception keeps all that memory until this block is left
    return Findings(
        f"it needs more than {order.allowance.memory_bytes // 2**20:,} MiB of memory; "
        "bound the app's windows and patterns, or choose a shorter period or a smaller file"
    )


def _give_way(memory_bytes: int) -> None:
    """To the live roles: for the processor, and when the kernel has to end somebody for want of memory."""
    os.nice(_NICENESS)
    with suppress(OSError):  # only Linux has it
        Path("/proc/self/oom_score_adj").write_text("1000")
    with suppress(ValueError):  # the operator has set a lower one, or the system has none
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))


def _end_with_core() -> None:
    """The core holds the other end of standard input, which closes however it dies."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
