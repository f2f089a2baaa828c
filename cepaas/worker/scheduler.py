"""Takes the tenants in turn, so that a busy one delays the others by one share at most."""

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy.exc import SQLAlchemyError

from cepaas import metrics
from cepaas.pipeline import Pipeline
from cepaas.queue import Batch, Consumer, Message, QueueError
from cepaas.settings import SetupError
from cepaas.worker.checkpoints import Checkpoints
from cepaas.worker.outbox import Outbox, now_us

SHARE_BYTES = 64 * 1024  # of the log, for each turn. A turn ends at the end of a batch.
HOLD_SECONDS_MAX = 0.002  # how long outputs wait for other tenants' to share their transaction

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Tenant:
    pipeline: Pipeline
    saved_offset: int  # of its latest checkpoint
    end: int = 0  # of its log


class Scheduler:
    def __init__(self, queue: Consumer, outbox: Outbox, checkpoints: Checkpoints, checkpoint_seconds: float) -> None:
        self._queue = queue
        self._outbox = outbox
        self._checkpoints = checkpoints
        self._checkpoint_seconds = checkpoint_seconds
        self._tenants: dict[str, _Tenant] = {}
        self._behind: dict[str, _Tenant] = {}  # those with records left to read
        self._unsaved: dict[str, float] = {}  # when each changed tenant is due a checkpoint, soonest first
        self._halted: set[str] = set()
        self._clock_us = 0
        self._timers_checked_us = 0

    def poll(self) -> None:
        """Learn what is new in the queue."""
        self._clock_us, ends = self._queue.poll()
        for name, end in ends.items():
            if name in self._halted:
                continue
            with self._isolated(name):
                tenant = self._tenants.get(name) or self._restore(name)
                tenant.end = end
                if tenant.pipeline.offset != end:
                    self._behind[name] = tenant
        self._report_depth()

    def work(self) -> bool:
        """Give a turn to each tenant that has records or timers waiting. Say whether any is still behind."""
        flushed = time.monotonic()
        for name, tenant in list(self._behind.items()):
            with self._isolated(name):
                self._take_turn(name, tenant)
            if time.monotonic() - flushed > HOLD_SECONDS_MAX:
                self._outbox.flush()
                flushed = time.monotonic()
        if self._timers_checked_us < self._clock_us:
            self._timers_checked_us = self._clock_us
            for name, tenant in list(self._tenants.items()):
                if name not in self._behind and tenant.pipeline.due_ms <= self._clock_us // 1000:
                    with self._isolated(name):
                        self._fire_timers(name, tenant)
            self._report_apps()
        self._outbox.flush()
        self._outbox.last_readings.save_if_due()
        self._report_depth()
        return bool(self._behind)

    def save_one_due(self) -> None:
        """One at a time, since nobody's readings move meanwhile."""
        name = next(iter(self._unsaved), None)
        if name is not None and self._unsaved[name] <= time.monotonic():
            self._save(name)

    def save_all(self) -> None:
        for name in list(self._unsaved):
            self._save(name)
        self._outbox.last_readings.save_all()

    def _restore(self, name: str) -> _Tenant:
        pipeline = Pipeline(name, now_us, self._checkpoints.load(name))
        self._tenants[name] = _Tenant(pipeline, pipeline.offset)
        return self._tenants[name]

    def _take_turn(self, name: str, tenant: _Tenant) -> None:
        started = time.perf_counter()
        pipeline = tenant.pipeline
        for batch in self._queue.read(name, pipeline.offset, SHARE_BYTES):
            ingested_us = now_us()
            self._outbox.add(name, pipeline.apply(batch, ingested_us))
            _report_queuing_delay(batch, ingested_us)
        self._changed(name)
        if pipeline.offset >= tenant.end:
            del self._behind[name]
            if pipeline.due_ms <= self._clock_us // 1000:
                self._fire_timers(name, tenant)
        self._outbox.last_readings.add(name, (message for _, _, message in pipeline.tally.messages))
        pipeline.tally.messages.clear()
        metrics.raw_events.inc(pipeline.tally.raw_events)
        metrics.unused_messages.inc(pipeline.tally.unused_messages)
        pipeline.tally.raw_events = pipeline.tally.unused_messages = 0
        metrics.turn_time.observe(time.perf_counter() - started)

    def _fire_timers(self, name: str, tenant: _Tenant) -> None:
        self._outbox.add(name, tenant.pipeline.advance(self._clock_us))
        self._changed(name)

    def _changed(self, name: str) -> None:
        self._unsaved.setdefault(name, time.monotonic() + self._checkpoint_seconds)

    def _save(self, name: str) -> None:
        tenant = self._tenants[name]
        del self._unsaved[name]
        # A restart makes again only what follows the checkpoint, so all that precedes it must be in the history.
        self._outbox.flush()
        try:
            self._checkpoints.save(name, tenant.pipeline.snapshot())
            previous_offset, tenant.saved_offset = tenant.saved_offset, tenant.pipeline.offset
            # The log stays whole from the previous checkpoint on, in case this one is found damaged.
            self._queue.trim(name, previous_offset)
        except Exception as error:
            log.error('Cannot checkpoint tenant "%s", so its log will grow: %r', name, error)
            metrics.checkpoint_failures.inc()
            self._changed(name)
        else:
            metrics.checkpoints.inc()
            if previous_offset != tenant.saved_offset:
                self._changed(name)  # once more even if it falls idle, so that its readings leave the log

    @contextlib.contextmanager
    def _isolated(self, name: str) -> Iterator[None]:
        """Confine a fault to its tenant, whose log and checkpoints are then left as they are."""
        try:
            yield
        except (QueueError, SQLAlchemyError, SetupError):
            raise  # everyone's problem
        except Exception:
            log.exception('Tenant "%s" is halted until the engine restarts. Its readings are still stored', name)
            self._halted.add(name)
            for tenants in (self._tenants, self._behind, self._unsaved):
                tenants.pop(name, None)
            metrics.tenants_halted.set(len(self._halted))

    def _report_depth(self) -> None:
        metrics.queue_depth.set(sum(max(0, each.end - each.pipeline.offset) for each in self._behind.values()))

    def _report_apps(self) -> None:
        apps = [app.suspended for tenant in self._tenants.values() for app in tenant.pipeline.deployments.values()]
        metrics.apps_suspended.set(sum(apps))
        metrics.apps_running.set(len(apps) - sum(apps))


def _report_queuing_delay(batch: Batch, ingested_us: int) -> None:
    """A batch's payloads arrived during one commit, so their mean stands for each of them."""
    if arrivals := [record.arrived_us for record in batch.records if isinstance(record, Message)]:
        metrics.queuing_delay.observe(max(0, ingested_us - sum(arrivals) // len(arrivals)) / 1e6, len(arrivals))
