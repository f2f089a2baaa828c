"""What stands between a browser and the console's pages: signing in, and the checks on every request."""

from cepaas.console.entrance.door import Door

__all__ = ["Door"]
