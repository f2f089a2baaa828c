"""The referee: a slow, obvious interpreter of plans that shares no code with the engine.

It indexes nothing, shares nothing, never frees a key, and computes every aggregate afresh from its rows.
"""

from tests.engine.reference.app import interpret

__all__ = ["interpret"]
