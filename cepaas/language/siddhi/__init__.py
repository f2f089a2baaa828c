"""SiddhiQL, as of Siddhi 5.1: text to syntax tree (`syntax`), then tree to plan (`app`)."""

from cepaas.language.siddhi.app import translate

__all__ = ["translate"]
