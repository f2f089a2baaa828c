"""What can go wrong between a user and the server."""

from typing import Any


class ClientError(Exception):
    """The message is for the user. It may quote the server, and so other users."""


class Refused(ClientError):
    """The server's answer, as RFC 9457 problem details."""

    def __init__(self, status: int, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.status = status
        self.problem = problem
