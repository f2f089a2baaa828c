"""Read a request's body, up to a size and a time."""

import asyncio
from collections.abc import Callable

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.types import Message

from cepaas.core import limits
from cepaas.core.errors import TooLarge, TooSlow, UnsupportedEncoding


async def read_body(request: Request, bytes_max: int) -> bytes:
    body = bytearray()
    await pass_body(request, bytes_max, body.extend)
    return bytes(body)


async def pass_body(request: Request, bytes_max: int, take: Callable[[bytes], object]) -> None:
    """Hand it to `take` a piece at a time."""
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise UnsupportedEncoding("send the body uncompressed, without a Content-Encoding")
    too_large = TooLarge(f"the body is over the limit of {bytes_max} bytes")
    if int(request.headers.get("content-length", 0)) > bytes_max:
        raise too_large
    size_bytes = 0
    try:
        async with asyncio.timeout(limits.BODY_SECONDS_MAX):
            async for chunk in request.stream():
                size_bytes += len(chunk)
                if size_bytes > bytes_max:
                    raise too_large
                take(chunk)
    except TimeoutError:
        raise TooSlow(f"the body took more than {limits.BODY_SECONDS_MAX:g} seconds to arrive") from None


async def as_json(request: Request) -> Request:
    """The same request with its body read, and labelled JSON whatever it said: `curl -d` calls everything a form.

    That opens no door to other sites' forms, since a browser never adds a bearer token by itself.
    """
    body = await read_body(request, limits.JSON_BODY_BYTES_MAX)
    MutableHeaders(scope=request.scope)["content-type"] = "application/json"

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return Request(request.scope, receive)
