"""Checkpoints tenants and trims their logs, while the engine carries on.

A large state takes seconds to serialise, and a thread would hold the interpreter for all of them. A forked child has
the state as it stood, at the cost of copying page tables. It only writes drafts. A thread of the engine installs them,
so the child of an engine that was killed changes nothing.
"""

import gc
import logging
import os
import signal
import time
import warnings
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NoReturn

from cepaas import metrics
from cepaas.pipeline import Pipeline
from cepaas.queue import QueueError
from cepaas.queue.disk import Disk
from cepaas.queue.embedded import EmbeddedLog
from cepaas.settings import Settings
from cepaas.worker.checkpoints import Checkpoints

HURRIED_SECONDS = 0.5  # between checkpoints while the disk is tight, since only they let the log shrink
CHILD_NICENESS = 5

log = logging.getLogger(__name__)


class Saver:
    def __init__(self, settings: Settings) -> None:
        self.checkpoints = Checkpoints(settings.folder("checkpoints"))
        self.checkpoints.discard_drafts()
        self._interval_seconds = settings.checkpoint_seconds
        self._disk = Disk(settings)
        self._log = EmbeddedLog(settings)  # the thread's own
        self._thread = ThreadPoolExecutor(1, "saver")
        self._round: Future[list[Pipeline]] | None = None  # gives those that need another
        self._saved_offsets: dict[str, int] = {}  # of each tenant's latest checkpoint
        self._unsaved: dict[str, Pipeline] = {}
        self._unsaved_since = 0.0
        self._halted: set[str] = set()
        self._hurried = False

    def restored(self, pipeline: Pipeline) -> None:
        self._saved_offsets[pipeline.tenant] = pipeline.offset
        self.changed(pipeline)  # the last engine may have died before it trimmed

    def changed(self, pipeline: Pipeline) -> None:
        if not self._unsaved:
            self._unsaved_since = time.monotonic()
        if pipeline.tenant not in self._halted:
            self._unsaved[pipeline.tenant] = pipeline

    def hurry(self) -> None:
        self._hurried = True

    def halt(self, tenant: str) -> None:
        """Its state can no longer be trusted."""
        self._halted.add(tenant)
        self._unsaved.pop(tenant, None)

    def is_due(self) -> bool:
        if self._round and not self._round.done():
            return False
        self.finish()
        if not self._unsaved:
            return False
        waited = time.monotonic() - self._unsaved_since
        return (
            self._hurried or waited >= self._interval_seconds or (waited >= HURRIED_SECONDS and self._disk.is_tight())
        )

    def start(self, leave_out: Collection[str] = ()) -> None:
        """Begin to save every tenant that has changed. All that they have produced must be in the history."""
        self.finish()
        pipelines = [self._unsaved.pop(tenant) for tenant in list(self._unsaved) if tenant not in leave_out]
        self._unsaved_since, self._hurried = time.monotonic(), False
        if not pipelines:
            return
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the child takes no lock
                pid = os.fork()
        except OSError as error:
            log.error("Cannot start to checkpoint, so the log will grow: %s", error.strerror)
            metrics.checkpoint_failures.inc(len(pipelines))
            for pipeline in pipelines:
                self.changed(pipeline)
            return
        if pid == 0:
            _write_drafts(self.checkpoints, pipelines)
        self._round = self._thread.submit(self._complete, pid, {each: each.offset for each in pipelines})

    def finish(self) -> None:
        """Wait for the round that is under way."""
        ending, self._round = self._round, None
        for pipeline in ending.result() if ending else ():
            self.changed(pipeline)

    def close(self) -> None:
        self._thread.shutdown()
        self._log.close()

    def _complete(self, pid: int, offsets: dict[Pipeline, int]) -> list[Pipeline]:
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        try:
            saved = {each for each in offsets if status == 0 and self.checkpoints.install(each.tenant, pid)}
            self.checkpoints.discard_drafts()
            self.checkpoints.sync()
        except OSError as error:
            log.error("Cannot install checkpoints: %s", error)
            saved = set()
        metrics.checkpoints.inc(len(saved))
        if failed := offsets.keys() - saved:
            log.error("Cannot checkpoint %s, so the log will grow", ", ".join(sorted(each.tenant for each in failed)))
            metrics.checkpoint_failures.inc(len(failed))

        # The log stays whole from the previous checkpoint on, in case the latest is found damaged.
        previous = {each.tenant: self._saved_offsets[each.tenant] for each in saved}
        self._saved_offsets.update({each.tenant: offsets[each] for each in saved})
        if not self._trim(previous):
            return list(offsets)
        # One that has moved is saved once more even if it falls idle, so that its readings leave the log.
        return [each for each in offsets if previous.get(each.tenant) != offsets[each]]

    def _trim(self, offsets: dict[str, int]) -> bool:
        try:
            if tight := self._disk.is_tight():
                self._log.empty_journal()  # makes the room in which to delete
            for tenant, offset in offsets.items():
                self._log.trim(tenant, offset)
            if tight or self._disk.is_tight():
                self._log.shrink()
            self._log.empty_journal()
        except QueueError as error:
            log.error("Cannot trim the log yet: %s", error)
            return False
        return True


def _write_drafts(checkpoints: Checkpoints, pipelines: list[Pipeline]) -> NoReturn:
    """The whole life of the child."""
    status = 1
    try:
        for request in (signal.SIGTERM, signal.SIGINT):
            signal.signal(request, signal.SIG_IGN)  # the engine decides when to stop
        gc.disable()  # a collection would copy every page, and could finalise what belongs to the engine
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # or its locks and sockets would outlive a killed engine
        os.nice(CHILD_NICENESS)
        for pipeline in pipelines:
            try:
                checkpoints.draft(pipeline.tenant, pipeline.snapshot())
            except Exception as error:
                # Not through logging: another thread may have held the lock of standard error at the fork.
                os.write(2, f'The checkpoint of tenant "{pipeline.tenant}" failed: {error!r}\n'.encode())
        status = 0
    finally:
        os._exit(status)
