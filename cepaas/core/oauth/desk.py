"""Serves token requests in batches: whatever arrived during the last commit shares one look-up and the next commit."""

import asyncio
from collections import deque

from authlib.oauth2.rfc6749 import InvalidClientError, InvalidGrantError
from fastapi import Response

from cepaas.core.oauth import tokens
from cepaas.core.oauth.forms import FormRequest
from cepaas.core.oauth.server import Server
from cepaas.store import Database, credentials

_BATCH_MAX = 200  # keeps the write lock for milliseconds, so that the engine gets its turn to write alarms
_PAUSE_SECONDS = 0.02  # after a batch, or the next would often hold only a few of a fleet's requests


class TokenDesk:
    def __init__(self, database: Database, base_url: str) -> None:
        self._database = database
        self._base_url = base_url
        self._waiting: deque[tuple[FormRequest, asyncio.Future[Response]]] = deque()
        self._serving: asyncio.Task[None] | None = None

    async def ask(self, request: FormRequest) -> Response:
        """Any token in the answer is on disk."""
        answer: asyncio.Future[Response] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, answer))
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve_all())
        return await answer

    async def _serve_all(self) -> None:
        while self._waiting:
            batch = dict(self._waiting.popleft() for _ in range(min(_BATCH_MAX, len(self._waiting))))
            try:
                outcomes = await asyncio.to_thread(self._serve, list(batch))
            except Exception as error:
                outcomes = dict.fromkeys(batch, error)
            for request, outcome in outcomes.items():
                if batch[request].cancelled():
                    continue
                if isinstance(outcome, Exception):
                    batch[request].set_exception(outcome)
                else:
                    batch[request].set_result(outcome)
            await asyncio.sleep(_PAUSE_SECONDS)

    def _serve(self, requests: list[FormRequest]) -> dict[FormRequest, Response | Exception]:
        digests = [credentials.digest(secret) for request in requests for secret in request.secrets()]
        server = Server(self._database, self._base_url, credentials.find_all(self._database, digests))
        outcomes = {request: self._check(server, request) for request in requests}
        for request in self._commit([request for request in requests if request.access]):
            if request.rotation:
                request.revoked = tokens.end_chain_if_reused(self._database, request.rotation.spent)
            error = InvalidGrantError() if request.rotation else InvalidClientError(status_code=401)
            outcomes[request] = server.handle_error_response(request, error)
        return outcomes

    def _check(self, server: Server, request: FormRequest) -> Response | Exception:
        try:
            return server.create_token_response(request)
        except Exception as error:  # one request's fault must not fail its neighbours
            return error

    def _commit(self, requests: list[FormRequest]) -> list[FormRequest]:
        """Gives those that came too late: what they showed was revoked or spent after it was checked."""
        if not requests:
            return []
        with self._database.write() as session:
            in_time = [each for each in requests if each.rotation is None or tokens.rotate(session, each.rotation)]
            saved = tokens.save(session, [each.access for each in in_time if each.access])
        return [each for each in requests if each.access and each.access.token not in saved]
