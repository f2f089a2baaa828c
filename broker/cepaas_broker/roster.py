"""Who holds each client id, and for how long one that has gone keeps it."""

import asyncio
import secrets
from collections import OrderedDict
from dataclasses import dataclass
from typing import Protocol

from cepaas_broker.limits import Limits
from cepaas_broker.receipts import Receipts
from cepaas_broker.sessions import Subscriber


class Holder(Protocol):
    def end(self) -> None:
        """Must call `Roster.leave` before it returns."""


@dataclass(slots=True, eq=False)
class Seat:
    """All that a client which only publishes needs of a session. amqtt's is added at the first SUBSCRIBE."""

    key: str  # identity/client id, so nobody can take over or resume what is another's. The queue stores it.
    persistent: bool
    holder: Holder | None = None
    subscriber: Subscriber | None = None
    left_s: float = 0.0

    @property
    def identity(self) -> str:
        return self.key.partition("/")[0]


class Roster:
    def __init__(self, limits: Limits, receipts: Receipts, now_s: float) -> None:
        self._limits = limits
        self._receipts = receipts
        self._seats: dict[str, Seat] = {}
        # Both are in order of leaving, so the next to go is always the first.
        self._absent: OrderedDict[str, Seat] = OrderedDict()
        self._absent_by_identity: dict[str, dict[str, Seat]] = {}
        for key in receipts.sessions():
            self._seats[key] = Seat(key, persistent=True)
            self._mark_absent(self._seats[key], now_s)

    def join(
        self, holder: Holder, identity: str, client_id: str, clean: bool
    ) -> tuple[Seat, bool, asyncio.Future[None] | None]:
        """The seat, whether it was resumed, and a commit that must finish before the client is told."""
        key = f"{identity}/{client_id or secrets.token_hex(16)}"
        if (seat := self._seats.get(key)) and seat.holder:
            seat.holder.end()  # [MQTT-3.1.4-2]
        if seat := self._seats.get(key):
            self._mark_present(seat)
            if not clean:
                seat.holder = holder
                return seat, True, None
            self._remove(seat)
        seat = self._seats[key] = Seat(key, not clean, holder)
        return seat, False, self._receipts.release_all(key)

    def leave(self, seat: Seat, now_s: float) -> None:
        seat.holder = None
        if not seat.persistent:
            self._discard(seat)
            return
        if seat.subscriber:
            seat.subscriber.detach()
        self._mark_absent(seat, now_s)

    def expire(self, now_s: float) -> None:
        while self._absent:
            seat = next(iter(self._absent.values()))
            if now_s - seat.left_s < self._limits.session_expiry_s:
                break
            self._discard(seat)

    def _mark_absent(self, seat: Seat, now_s: float) -> None:
        seat.left_s = now_s
        siblings = self._absent_by_identity.setdefault(seat.identity, {})
        self._absent[seat.key] = siblings[seat.key] = seat
        if len(siblings) > self._limits.absent_sessions_max:
            self._discard(next(iter(siblings.values())))

    def _mark_present(self, seat: Seat) -> None:
        if self._absent.pop(seat.key, None):
            siblings = self._absent_by_identity[seat.identity]
            del siblings[seat.key]
            if not siblings:
                del self._absent_by_identity[seat.identity]

    def _discard(self, seat: Seat) -> None:
        self._mark_present(seat)
        self._remove(seat)
        self._receipts.release_all(seat.key)

    def _remove(self, seat: Seat) -> None:
        del self._seats[seat.key]
        if seat.subscriber:
            seat.subscriber.close()
