"""The API as the command line reaches it."""

from cepaas.client.api import Api, is_exposed, server_url
from cepaas.client.errors import ClientError, Refused

__all__ = ["Api", "ClientError", "Refused", "is_exposed", "server_url"]
