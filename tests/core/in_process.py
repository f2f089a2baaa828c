"""An HTTP client for an application in this process.

Starlette's test client crosses between threads about ten times for each request, which costs more than most routes do.
This one crosses once.
"""

from contextlib import contextmanager

import httpx
from anyio.from_thread import start_blocking_portal


class Client(httpx.Client):
    """The application's exceptions reach the caller."""

    def __init__(self, app, portal):
        self.app, self.portal = app, portal
        self._asgi = httpx.ASGITransport(app, client=("testclient", 50000))
        transport = httpx.MockTransport(lambda request: portal.call(self._answer, request))
        super().__init__(base_url="http://testserver", transport=transport, follow_redirects=True, trust_env=False)

    async def _answer(self, request):
        response = await self._asgi.handle_async_request(request)
        body = b"".join([chunk async for chunk in response.stream])
        return httpx.Response(response.status_code, headers=response.headers, stream=httpx.ByteStream(body))


@contextmanager
def serving(application):
    """Yields a client, while the application runs on the kind of event loop that it has in production."""
    with (
        start_blocking_portal(backend_options={"use_uvloop": True}) as portal,
        portal.wrap_async_context_manager(application.router.lifespan_context(application)),
        Client(application, portal) as client,
    ):
        yield client
