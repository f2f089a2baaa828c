"""Debian's ActiveMQ with stock settings, to be stopped, killed, frozen and started again on the same data and port."""

import signal
import uuid

from cepaas.demo import activemq
from cepaas.demo.activemq import HOW_TO_INSTALL
from tests.support import _missing, free_port

__all__ = ["HOW_TO_INSTALL", "ActiveMQ", "installed", "require_activemq"]


def installed():
    return activemq.home() is not None


def require_activemq():
    if not installed():
        _missing(HOW_TO_INSTALL)


class ActiveMQ(activemq.ActiveMQ):
    def __init__(self, folder):
        super().__init__(folder)
        self.port = free_port()
        self.url = f"stomp://{activemq.HOST}:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def new_queue(self):
        """The URL of a queue that nobody else uses, so that servers can share one JVM."""
        return f"{self.url}/{uuid.uuid4().hex}"

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def stop(self):
        if self.process:
            self.thaw()
        super().stop()

    def restart(self):
        self.kill()
        self.start()
