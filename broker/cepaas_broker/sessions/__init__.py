"""Subscribers' sessions, their subscriptions and retained messages.

amqtt keeps these, and no other package imports it: `Sessions` and `Subscriber` are all that the broker sees.
"""

from cepaas_broker.sessions.tenants import Sessions, Subscriber

__all__ = ["Sessions", "Subscriber"]
