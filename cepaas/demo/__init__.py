"""`cepaas demo`: a real server and a simulated ward. It reaches the server only as any user could."""


class DemoError(Exception):
    """The demo cannot go on. The message says why."""
