"""A backtest's process, as the core sees it. Its files have no names, so no crash leaves patients' data behind."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from typing import IO

import msgspec

from cepaas.backtest import limits
from cepaas.backtest.results import Findings, Order
from cepaas.settings import Settings


def scratch_file(settings: Settings) -> IO[bytes]:
    return tempfile.TemporaryFile(dir=settings.folder())


class Process:
    """Nothing here waits for it, unless it has been killed."""

    def __init__(self, settings: Settings, backtest: int, file: IO[bytes] | None) -> None:
        self.progress = 0.0
        self._allowance = limits.ALLOWANCE
        self._deadline_s = time.monotonic() + self._allowance.seconds
        environment = {name: value for name, value in os.environ.items() if not name.startswith("CEPAAS_")}
        with ExitStack() as stack:
            self._findings = stack.enter_context(scratch_file(settings))
            file_fd = file.fileno() if file else None
            order = Order(settings.database_url, backtest, self._allowance, self._findings.fileno(), file_fd)
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "cepaas.backtest"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[fd for fd in (order.findings_fd, order.file_fd) if fd is not None],
                env=environment | {"SQLITE_TMPDIR": str(settings.data)},  # /tmp may be memory
                process_group=0,  # out of the reach of Ctrl-C: the core ends it, and says why
            )
            self._child = stack.enter_context(child)
            stack.callback(child.kill)
            assert child.stdin and child.stdout
            self._lines = child.stdout
            os.set_blocking(self._lines.fileno(), False)
            with suppress(BrokenPipeError):  # `poll` will tell
                child.stdin.write(msgspec.json.encode(order) + b"\n")
            self._stack = stack.pop_all()

    def poll(self) -> Findings | None:
        """Bring `progress` up to date. Once it has ended, or had to be ended, give what it found."""
        if told := (self._lines.read() or b"").split():
            self.progress = float(told[-1])
        status = self._child.poll()
        if status == 0:
            self._findings.seek(0)
            return msgspec.msgpack.decode(self._findings.read(), type=Findings)
        if status is not None:
            how = f"by signal {-status}, perhaps for want of memory" if status < 0 else "with an error that is logged"
            return Findings(f"its process ended {how}")
        if time.monotonic() < self._deadline_s:
            return None
        self._child.kill()
        return Findings(
            f"it was {self.progress:.0%} done after {self._allowance.seconds:g} seconds, which is the limit; "
            "choose a shorter period or a smaller file"
        )

    def close(self) -> None:
        self._stack.close()
