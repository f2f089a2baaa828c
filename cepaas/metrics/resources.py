"""What a role uses. Each measures itself, since roles may run in containers that cannot see each other's processes."""

import os

import psutil

from cepaas import metrics
from cepaas.metrics.instruments import Counter
from cepaas.settings import RoleName


class Resources:
    def __init__(self, role: RoleName) -> None:
        self._role = role
        self._last: dict[Counter, float] = {metrics.cpu_time[role]: 0.0}

    def measure(self) -> None:
        times = os.times()
        self._follow(
            metrics.cpu_time[self._role], times.user + times.system + times.children_user + times.children_system
        )
        metrics.memory[self._role].set(psutil.Process().memory_info().rss)
        # No system counts a process's own traffic without privileges. None means that there is no interface.
        if network := psutil.net_io_counters():
            self._follow(metrics.network_bytes[self._role, "in"], network.bytes_recv)
            self._follow(metrics.network_bytes[self._role, "out"], network.bytes_sent)

    def _follow(self, counter: Counter, total: float) -> None:
        counter.inc(max(0, total - self._last.get(counter, total)))  # a total falls when an interface goes
        self._last[counter] = total
