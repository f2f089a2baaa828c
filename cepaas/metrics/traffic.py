"""Counts what an ASGI application exchanges with its clients: HTTP bodies and WebSocket messages."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cepaas import metrics


class Metered:
    def __init__(self, application: ASGIApp) -> None:
        self._application = application

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_and_count() -> Message:
            message = await receive()
            metrics.client_bytes["core", "in"].inc(_size_bytes(message))
            return message

        async def count_and_send(message: Message) -> None:
            metrics.client_bytes["core", "out"].inc(_size_bytes(message))
            await send(message)

        await self._application(scope, receive_and_count, count_and_send)


def _size_bytes(message: Message) -> int:
    return len(message.get("body") or message.get("bytes") or (message.get("text") or "").encode(errors="replace"))
