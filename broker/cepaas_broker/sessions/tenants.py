"""An amqtt broker for each tenant that needs one, so that no table is ever shared between two tenants."""

from collections.abc import Callable
from typing import Literal

from cepaas_broker.limits import Limits
from cepaas_broker.sessions.hardened import REFUSED, HardenedBroker, HardenedSession, at_once
from cepaas_broker.sessions.outbox import Link


class Subscriber:
    """One client's session. It outlives a connection if the client asked for that."""

    __slots__ = ("_broker", "_session", "acknowledge", "flush_soon")

    def __init__(self, broker: HardenedBroker, session: HardenedSession) -> None:
        self._broker = broker
        self._session = session
        self.acknowledge: Callable[[int], None] = session.outbox.acknowledge
        self.flush_soon: Callable[[], None] = session.outbox.flush_soon

    @property
    def is_behind(self) -> bool:
        return len(self._session.outbox) > 0

    def attach(self, link: Link) -> None:
        self._session.outbox.attach(link)

    def detach(self) -> None:
        self._session.outbox.detach()

    def subscribe(self, topic_filter: str, qos: int) -> int | None:
        """The QoS granted, or None. Retained messages leave on a later turn of the loop, and so after the SUBACK."""
        granted = self._broker.subscribe(self._session, topic_filter, qos)
        return None if granted == REFUSED else granted

    def unsubscribe(self, topic_filter: str) -> None:
        self._broker.unsubscribe(self._session, topic_filter)

    def close(self) -> None:
        self._broker.close_session(self._session)


class Sessions:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._brokers: dict[str, HardenedBroker] = {}

    def open(self, tenant: str, key: str, visible: str) -> Subscriber:
        """A new session, which will receive nothing outside the filter `visible` whatever it subscribes to."""
        broker = self._broker_of(tenant)
        return Subscriber(broker, broker.open_session(key, visible))

    def publish(self, tenant: str, topic: str, payload: bytes, qos: Literal[0, 1], retain: bool = False) -> None:
        if retain:
            at_once(self._broker_of(tenant).retain_message(None, topic, payload, qos))
        if broker := self._brokers.get(tenant):
            broker.publish(topic, payload, qos)

    def _broker_of(self, tenant: str) -> HardenedBroker:
        if tenant not in self._brokers:
            self._brokers[tenant] = HardenedBroker(self._limits)
        return self._brokers[tenant]
