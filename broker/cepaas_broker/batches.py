"""Asks the database from a thread, where the questions that gather during one trip share the next.

A trip and a query each cost several times what the rest of a login does, and a fleet logs in all at once.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

QUESTIONS_PER_TRIP = 500
# After a trip. Sockets are accepted one at a time, so without it the next would often leave with a single question.
PAUSE_SECONDS = 0.01

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class Batches(Generic[Question, Answer]):
    """`answer_all` gives an answer or an error for each question, in order. If it raises, they all fail."""

    def __init__(self, name: str, answer_all: Callable[[list[Question]], Sequence[Answer | Exception]]) -> None:
        self._answer_all = answer_all
        self._waiting: deque[tuple[Question, asyncio.Future[Answer]]] = deque()
        self._thread = ThreadPoolExecutor(1, name)
        self._serving: asyncio.Task[None] | None = None

    def ask(self, question: Question) -> asyncio.Future[Answer]:
        """A question that is cancelled before its trip costs nothing."""
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((question, answer))
        self._serving = self._serving or asyncio.create_task(self._serve())
        return answer

    def close(self) -> None:
        if self._serving:
            self._serving.cancel()
        self._thread.shutdown(cancel_futures=True)

    async def _serve(self) -> None:
        while self._waiting:
            taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), QUESTIONS_PER_TRIP))]
            if batch := {answer: question for question, answer in taken if not answer.done()}:
                await self._make_trip(batch)
                await asyncio.sleep(PAUSE_SECONDS)
        self._serving = None

    async def _make_trip(self, batch: dict[asyncio.Future[Answer], Question]) -> None:
        try:
            outcomes = await asyncio.wrap_future(self._thread.submit(self._answer_all, list(batch.values())))
        except Exception as error:
            outcomes = [error] * len(batch)
        for answer, outcome in zip(batch, outcomes, strict=True):
            if answer.done():
                continue
            if isinstance(outcome, Exception):
                answer.set_exception(outcome)
            else:
                answer.set_result(outcome)
