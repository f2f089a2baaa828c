"""Functions and aggregates by name: Siddhi's own, those with a namespace, and the operator's."""

from cepaas.language.functions.core import Use, as_key, type_named

__all__ = ["Use", "as_key", "type_named"]
