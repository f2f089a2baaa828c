"""Holds MQTT connections to their policies and their tenant's quotas."""

from cepaas_broker.enforcement.permit import Holder, Permit
from cepaas_broker.enforcement.registry import Enforcement

__all__ = ["Enforcement", "Holder", "Permit"]
