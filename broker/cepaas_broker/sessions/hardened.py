"""One tenant's amqtt broker, used for its tables of sessions, subscriptions and retained messages.

It is never started and never sees a socket. Stock amqtt's connection handling acknowledges before anything is stored,
changes sessions before it authenticates, and has no limits; its broadcast loop scans every filter for every message
and starts a task for each delivery. tests/broker/test_amqtt_defects.py holds each of these faults out. Private methods
are overridden, which is why amqtt's version is pinned.
"""

from collections.abc import Coroutine
from typing import Any, TypeVar, cast

from amqtt.broker import Broker  # type: ignore[import-untyped]
from amqtt.contexts import Action, BrokerConfig, ListenerConfig, ListenerType  # type: ignore[import-untyped]
from amqtt.session import Session  # type: ignore[import-untyped]

from cepaas_broker.limits import Limits
from cepaas_broker.sessions.outbox import Delivery, Outbox
from cepaas_broker.topics import SubscriptionTrie, intersect

REFUSED = 0x80

Result = TypeVar("Result")


def at_once(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Run amqtt's bookkeeping, which is declared async for the sake of plugins but without them never waits.

    So no packet and no event can come between two steps of a change to a session.
    """
    try:
        coroutine.send(None)
    except StopIteration as done:
        return cast(Result, done.value)
    raise AssertionError("amqtt waited for something")


class HardenedSession(Session):  # type: ignore[misc]
    def __init__(self, key: str, visible: str, limits: Limits) -> None:
        super().__init__()
        self.client_id = key
        self.visible = visible
        self.narrowed: dict[str, str] = {}  # each filter as the client wrote it, and the part of it that is visible
        self.outbox = Outbox(self, limits)

    def entry(self, topic_filter: str) -> str:
        """The filter's name in amqtt's table. amqtt scans all who share a name at each change, so none is shared."""
        return f"{id(self)}/{topic_filter}"

    def _init_states(self) -> None:
        """amqtt would build a state machine, which is most of a session's cost. The outbox knows who is connected."""

    def __hash__(self) -> int:
        return hash(self.client_id)

    def __repr__(self) -> str:
        return f"HardenedSession({self.client_id!r})"


class HardenedBroker(Broker):  # type: ignore[misc]
    def __init__(self, limits: Limits) -> None:
        # The defaults would be a listener on every interface and a plugin that lets anyone in.
        super().__init__(BrokerConfig(listeners={"default": ListenerConfig(type=ListenerType.EXTERNAL)}, plugins={}))
        self._limits = limits
        self._index: SubscriptionTrie[tuple[HardenedSession, str]] = SubscriptionTrie()

    def open_session(self, key: str, visible: str) -> HardenedSession:
        session = HardenedSession(key, visible, self._limits)
        self._sessions[key] = (session, None)  # no protocol handler: the outbox writes to the connection
        return session

    def close_session(self, session: HardenedSession) -> None:
        at_once(self._delete_session(session.client_id))
        session.outbox.detach()

    def subscribe(self, session: HardenedSession, topic_filter: str, qos: int) -> int:
        # A second subscription to a filter replaces the first [MQTT-3.8.4-3], where amqtt would keep the old QoS.
        self.unsubscribe(session, topic_filter)
        granted: int = at_once(self.add_subscription((session.entry(topic_filter), qos), session))
        if granted != REFUSED:
            # Only the visible part is indexed, so nothing else can ever match and a delivery needs no check.
            narrowed = session.narrowed[topic_filter] = cast(str, intersect(topic_filter, session.visible))
            self._index.add(narrowed, (session, topic_filter), granted)
            at_once(self._publish_retained_messages_for_subscription((narrowed, granted), session))
        return granted

    def unsubscribe(self, session: HardenedSession, topic_filter: str) -> None:
        if (narrowed := session.narrowed.pop(topic_filter, None)) is None:
            return
        self._index.remove(narrowed, (session, topic_filter))
        del self._subscriptions[session.entry(topic_filter)]  # amqtt would leave an empty list behind for ever

    def publish(self, topic: str, payload: bytes, qos: int) -> None:
        """One copy for each session, at the highest QoS of its matching filters [MQTT-3.3.5-1], up to `qos`."""
        wanted: dict[Outbox, int] = {}
        for (session, _), granted in self._index.match(topic):
            wanted[session.outbox] = granted or wanted.get(session.outbox, 0)
        if wanted:
            at_most_once, as_published = Delivery(topic, payload, 0, False), Delivery(topic, payload, qos, False)
            for outbox, granted in wanted.items():
                outbox.put(as_published if granted else at_most_once)

    async def _topic_filtering(self, session: HardenedSession, topic: str, action: Action) -> bool:
        topic_filter = topic.partition("/")[2]  # amqtt passes the entry
        return (
            len(topic_filter) <= self._limits.filter_length_max
            and len(session.narrowed) < self._limits.subscriptions_max
            and intersect(topic_filter, session.visible) is not None
        )

    async def _del_all_subscriptions(self, session: HardenedSession) -> None:
        """Visits the session's own filters, not everybody's."""
        for topic_filter in list(session.narrowed):
            self.unsubscribe(session, topic_filter)

    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: HardenedSession
    ) -> None:
        """In order with live messages, and never at a higher QoS than they were published with."""
        topic_filter, qos = subscription
        retained = self.retained_messages
        has_wildcard = "+" in topic_filter or "#" in topic_filter
        for topic in retained if has_wildcard else retained.keys() & {topic_filter}:
            if self._matches(topic, topic_filter):
                session.outbox.put(Delivery(topic, retained[topic].data, min(qos, retained[topic].qos), True))
