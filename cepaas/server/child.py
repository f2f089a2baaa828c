"""One role's process, through all its lives."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from multiprocessing.process import BaseProcess

from cepaas import metrics
from cepaas.server import roles
from cepaas.settings import RoleName, Settings, SetupError
from cepaas.store import StoreError

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
STOP_SECONDS_MAX = 20
PAUSE_SECONDS_MIN = 0.1  # before a restart. It doubles with each
PAUSE_SECONDS_MAX = 10
STEADY_SECONDS = 10  # a role that has served for this long starts again from the shortest pause

log = logging.getLogger(__name__)


class Child:
    def __init__(self, settings: Settings, role: RoleName) -> None:
        self.role = role
        self.process: BaseProcess | None = _start(settings, role)  # None during the pause before a restart
        self._settings = settings
        self._has_served = False
        self._serving_since: float | None = None
        self._pause_seconds = PAUSE_SECONDS_MIN
        self._restart_at = 0.0

    @property
    def serves(self) -> bool:
        return self._serving_since is not None

    def tend(self, serves: bool) -> None:
        """Notice its death, or end the pause after one. Raises SetupError if it has never been able to start."""
        now = time.monotonic()
        if self.process is None:
            if now >= self._restart_at:
                self._restart(now)
        elif (status := self.process.exitcode) is not None:
            self.process.close()
            self.process = None
            self._mourn(status, now)
        elif serves and not self.serves:
            if self._has_served:
                log.info("The %s serves again", self.role)
            self._has_served, self._serving_since = True, now

    def stop(self) -> bool:
        """Say whether it drained."""
        if self.process is None:
            return True
        self.process.terminate()
        self.process.join(STOP_SECONDS_MAX)
        if self.process.exitcode is None:
            log.error("The %s did not stop within %d s; killing it, which loses nothing", self.role, STOP_SECONDS_MAX)
            self.process.kill()
            self.process.join()
        # A role that has drained and dropped its handler may meet a second SIGTERM on its way out. One that had yet
        # to serve had nothing to drain.
        return self.process.exitcode in (0, -signal.SIGTERM) or not self.serves

    def _mourn(self, status: int, now: float) -> None:
        how = f"by signal {-status}" if status < 0 else f"with status {status}"
        if not self._has_served and status not in (0, -signal.SIGKILL, -signal.SIGTERM):
            raise SetupError(f"the {self.role} cannot start: it ended {how}, for the reason given above")
        if self._serving_since is not None and now - self._serving_since > STEADY_SECONDS:
            self._pause_seconds = PAUSE_SECONDS_MIN
        self._serving_since = None
        log.error("The %s ended %s; restarting it in %g s", self.role, how, self._pause_seconds)
        self._pause(now)

    def _pause(self, now: float) -> None:
        self._restart_at = now + self._pause_seconds
        self._pause_seconds = min(2 * self._pause_seconds, PAUSE_SECONDS_MAX)

    def _restart(self, now: float) -> None:
        try:
            self.process = _start(self._settings, self.role, is_restart=True)
        except OSError as error:  # short of memory, say, which may be what killed it
            log.error("Cannot restart the %s yet: %s", self.role, error.strerror)
            self._pause(now)
        else:
            metrics.role_restarts[self.role].inc()


def _start(settings: Settings, role: RoleName, is_restart: bool = False) -> BaseProcess:
    # A fork shares the libraries that are already loaded. This process has no threads and no open database, so that
    # is safe, but only on Linux.
    context = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
    process = context.Process(target=_be_child, args=(settings, role, is_restart), name=role)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # until the child has its own handler
    try:
        process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return process


def _be_child(settings: Settings, role: RoleName, is_restart: bool) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    signal.signal(signal.SIGTERM, roles.leave)
    # Ctrl-C reaches every process of the terminal. SIGINT stays blocked here, so the supervisor decides the order.
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGINT])
    roles.log_to_stderr(settings, role)
    try:
        roles.run(settings, role, is_restart)
    except (SetupError, StoreError) as error:
        sys.exit(f"error: {error}")


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    # No draining: a crash loses nothing, and the next server may already be waiting for the ports.
    os._exit(1)
