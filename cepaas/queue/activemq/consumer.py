"""The engine's side: the embedded log, and a thread that fills it from ActiveMQ."""

import logging
import threading

from cepaas import metrics
from cepaas.queue.activemq import url
from cepaas.queue.activemq.counts import SharedCounts
from cepaas.queue.activemq.envelope import FORMAT_HEADER, Envelope, UnreadableError, unpack
from cepaas.queue.activemq.link import REDIAL_SECONDS, Delivery, Failover, Link
from cepaas.queue.activemq.repeats import Repeats
from cepaas.queue.embedded import EmbeddedLog
from cepaas.queue.interface import Commit, Progress, QueueError
from cepaas.queue.outages import time_us
from cepaas.settings import Settings

IDLE_SECONDS = 0.5
STOP_SECONDS_MAX = 2
JOINED_US_MAX = 250_000  # an outage is written before its whole commit, so none may lie inside one

log = logging.getLogger(__name__)


class ActiveMQConsumer(EmbeddedLog):
    def __init__(self, settings: Settings) -> None:
        target = url.parse(settings.queue)
        super().__init__(settings)
        self._copier = Copier(settings, target)
        self._copier.start()

    def poll(self) -> Progress:
        if self._copier.fault:
            raise self._copier.fault
        return super().poll()

    def close(self) -> None:
        self._copier.stop()
        super().close()


class Copier(threading.Thread):
    """Apart from the engine's loop, so that neither a long turn nor a dead ActiveMQ holds the other up."""

    def __init__(self, settings: Settings, target: url.Target) -> None:
        super().__init__(name="activemq-copier", daemon=True)
        self.fault: Exception | None = None  # what ended it, which trying again would not mend
        self._failover = Failover(target)
        self._log = EmbeddedLog(settings)
        self._counts = SharedCounts(settings)
        self._queue = target.queue or self._counts.default_queue(self._log)
        self._stopping = threading.Event()
        self._trouble: str | None = None

    def run(self) -> None:
        try:
            while not self._stopping.is_set():
                try:
                    self._copy_from(self._failover.link())
                except QueueError as error:
                    self._failover.close()  # which hands back whatever was not acknowledged
                    self._report(str(error))
                    self._stopping.wait(REDIAL_SECONDS)
        except Exception as error:
            self.fault = error
            self._log.wake()
        finally:
            self._failover.close()
            self._counts.close()
            self._log.close()

    def stop(self) -> None:
        self._stopping.set()
        self._failover.close()
        self.join(STOP_SECONDS_MAX)  # it may be dialling a frozen broker

    def _copy_from(self, link: Link) -> None:
        repeats = Repeats(self._log.marks())  # read again, since a failed commit leaves it ahead of the disk
        link.subscribe(self._queue)
        announced = False
        while not self._stopping.is_set():
            self._take(link, link.receive(IDLE_SECONDS), repeats)
            if not announced:
                log.info('Reading the queue "%s" from ActiveMQ at %s', self._queue, link.address)
                announced, self._trouble = True, None

    def _take(self, link: Link, deliveries: list[Delivery], repeats: Repeats) -> None:
        envelopes, strangers = [], []
        for delivery in deliveries:
            try:
                envelopes.append(unpack(delivery.body, delivery.headers))
            except UnreadableError as error:
                strangers.append((delivery, str(error)))
        for commit in _commits(envelopes, repeats):
            self._log.commit(commit)
        for delivery, reason in strangers:
            self._set_aside(link, delivery, reason)
        if deliveries:
            link.acknowledge(deliveries[-1])
        self._count(max((each.records_sent for each in envelopes), default=0))

    def _count(self, records_sent: int) -> None:
        # Each message carries the running total, so one that ActiveMQ lost does not count as waiting for ever.
        with self._counts.locked() as counts:
            counts.records_copied = max(counts.records_copied, records_sent)
            counts.records_sent = max(counts.records_sent, records_sent)
            counts.ticks_waiting = 0

    def _set_aside(self, link: Link, delivery: Delivery, reason: str) -> None:
        """Not NACK: by default ActiveMQ discards a non-persistent message that is refused."""
        aside = f"{self._queue}.unreadable"
        headers = {name: delivery.headers[name] for name in (FORMAT_HEADER, "content-type") if name in delivery.headers}
        link.send(aside, delivery.body, {**headers, "persistent": "true", "cepaas_reason": reason})
        metrics.queue_unreadable.inc()
        log.error('Moved a message to the queue "%s", because %s', aside, reason)

    def _report(self, trouble: str) -> None:
        if trouble != self._trouble and not self._stopping.is_set():
            log.error("The engine gets nothing new until it can copy from ActiveMQ again: %s", trouble)
        self._trouble = trouble


def _commits(envelopes: list[Envelope], repeats: Repeats) -> list[Commit]:
    """Join neighbours between which the clock does not move.

    Each call into SQLite gives up the interpreter's lock, and a busy engine takes 5 ms to give it back. With a commit
    for each message, one tenant's heavy query would keep every other tenant's readings waiting in ActiveMQ.
    """
    commits: list[Commit] = []
    first_us = 0  # of the last commit
    for envelope in envelopes:
        if repeats.is_repeat(envelope):
            metrics.queue_repeats.inc()
            continue
        at_us = max([envelope.tick_us, *(time_us(records[-1]) for records in envelope.records.values() if records)])
        is_apart = abs(at_us - first_us) > JOINED_US_MAX
        if is_apart or not commits or commits[-1].tick_us or commits[-1].heard_until_us != envelope.heard_until_us:
            commits.append(Commit(heard_until_us=envelope.heard_until_us))
            first_us = at_us
        commit = commits[-1]
        for tenant, records in envelope.records.items():
            commit.records.setdefault(tenant, []).extend(records)
        commit.tick_us, commit.unheard = envelope.tick_us, envelope.unheard
        commit.marks |= repeats.add(envelope)
    return commits
