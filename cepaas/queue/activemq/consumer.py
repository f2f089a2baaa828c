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
from cepaas.settings import Settings

IDLE_SECONDS = 0.5
STOP_SECONDS_MAX = 2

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
            records_sent = 0
            if delivery := link.receive(IDLE_SECONDS):
                try:
                    envelope = unpack(delivery.body, delivery.headers)
                except UnreadableError as error:
                    self._set_aside(link, delivery, str(error))
                else:
                    self._copy(envelope, repeats)
                    records_sent = envelope.records_sent
                link.acknowledge(delivery)
            self._count(records_sent)
            if not announced:
                log.info('Reading the queue "%s" from ActiveMQ at %s', self._queue, link.address)
                announced, self._trouble = True, None

    def _copy(self, envelope: Envelope, repeats: Repeats) -> None:
        if repeats.is_repeat(envelope):
            metrics.queue_repeats.inc()
            return
        commit = Commit(envelope.records, tick_us=envelope.tick_us, unheard=envelope.unheard)
        commit.heard_until_us, commit.marks = envelope.heard_until_us, repeats.add(envelope)
        self._log.commit(commit)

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
