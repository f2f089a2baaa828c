"""Counts the connections, and keeps those that have yet to sign in from crowding out the rest."""

from collections import OrderedDict
from typing import Protocol

from cepaas import metrics
from cepaas_broker.limits import Limits

# Sockets beyond the limit on connections, so that a full broker can still read a CONNECT and say that it is full.
SPARE_SOCKETS = 64


class Visitor(Protocol):
    @property
    def awaits_deliveries(self) -> bool: ...

    def on_crowded_out(self) -> None: ...

    def dismiss(self) -> None: ...


class Lobby:
    def __init__(self, limits: Limits) -> None:
        self.everyone: set[Visitor] = set()
        self._limits = limits
        self._strangers: OrderedDict[Visitor, None] = OrderedDict()

    def enter(self, visitor: Visitor) -> None:
        """The oldest stranger makes room: if the newest were turned away, idle sockets could keep every device out."""
        self.everyone.add(visitor)
        self._strangers[visitor] = None
        metrics.connections.inc()
        full = len(self.everyone) > self._limits.connections_max + SPARE_SOCKETS
        if full or len(self._strangers) > self._limits.strangers_max:
            self._strangers.popitem(last=False)[0].on_crowded_out()

    def admit(self, visitor: Visitor) -> bool:
        """Count it as signed in, if there is room."""
        if len(self.everyone) - len(self._strangers) >= self._limits.connections_max:
            return False
        self._strangers.pop(visitor, None)
        return True

    def leave(self, visitor: Visitor) -> None:
        self.everyone.remove(visitor)
        self._strangers.pop(visitor, None)
        metrics.connections.dec()
