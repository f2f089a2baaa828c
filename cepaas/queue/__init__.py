"""The ordered, durable log between the roles that accept records and the engine that reads them."""

from cepaas.queue.appender import Appender
from cepaas.queue.embedded import EmbeddedLog
from cepaas.queue.interface import Batch, Commit, Consumer, Producer, Progress, QueueError, Receipt, Release
from cepaas.queue.records import Change, Deploy, Erase, Message, Notice, Outage, Record, Rejected, Suspend, Undeploy
from cepaas.settings import Settings, SetupError

__all__ = [
    "Appender",
    "Batch",
    "Change",
    "Commit",
    "Consumer",
    "Deploy",
    "Erase",
    "Message",
    "Notice",
    "Outage",
    "Producer",
    "Progress",
    "QueueError",
    "Receipt",
    "Record",
    "Rejected",
    "Release",
    "Suspend",
    "Undeploy",
    "open_consumer",
    "open_producer",
]


def open_producer(settings: Settings) -> Producer:
    return _open(settings)


def open_consumer(settings: Settings) -> Consumer:
    return _open(settings)


def _open(settings: Settings) -> EmbeddedLog:
    if settings.queue != "embedded":
        scheme = settings.queue.partition(":")[0]  # the rest may hold a password
        raise SetupError(f'this release has no "{scheme}" queue: leave out --queue to use the embedded log')
    return EmbeddedLog(settings)
