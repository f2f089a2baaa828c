"""Keeps a part of a page up to date by asking the API again, and says so when it cannot."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from nicegui import ui

from cepaas.console.api import Refused
from cepaas.console.session import Session
from cepaas.console.widgets import blocks

T = TypeVar("T")

SIGN_IN_CHECK_SECONDS = 10
SLOW_SECONDS = 10  # after which an answer that has not come is worth a warning


class Live(Generic[T]):
    """`show` is called, inside this part, with each answer of `fetch` that differs from the last."""

    def __init__(self, fetch: Callable[[], Awaitable[T]], show: Callable[[T], object], *, redraws: bool) -> None:
        self._fetch = fetch
        self._show = show
        self._redraws = redraws
        self._shown: list[T] = []
        self._turn = asyncio.Lock()  # or a slow answer could overwrite a newer one
        self._stale = blocks.notice("", "warn")
        self._stale.visible = False
        self._part = ui.element().classes("contents")

    async def start(self, seconds: float | None) -> "Live[T]":
        await self._update()
        if seconds:
            with self._stale:
                ui.timer(seconds, self.refresh, immediate=False)
        return self

    async def refresh(self) -> None:
        """Call it after a change, so that the user need not wait to see it."""
        slow = asyncio.get_running_loop().call_later(SLOW_SECONDS, self._warn, "The server is slow to answer.")
        try:
            await self._update()
            self._stale.visible = False
        except Refused as refusal:
            if refusal.status == 401:
                with self._part.client:
                    ui.navigate.reload()
            self._warn(str(refusal))
        except Exception:
            self._warn("The console failed; the server's log says why.")
            raise
        finally:
            slow.cancel()

    def _warn(self, reason: str) -> None:
        if not self._stale.is_deleted:
            self._stale.text, self._stale.visible = f"This is no longer up to date. {reason}", True

    async def _update(self) -> None:
        async with self._turn:
            answer = await self._fetch()
            if self._shown != [answer] and not self._part.is_deleted:
                self._shown = []  # until it has been shown whole
                if self._redraws:
                    self._part.clear()
                with self._part:
                    self._show(answer)
                self._shown = [answer]


async def drawn(fetch: Callable[[], Awaitable[T]], draw: Callable[[T], object], seconds: float | None = 2) -> Live[T]:
    """A part that is drawn anew at each change, which takes the focus from whatever is in it."""
    return await Live(fetch, draw, redraws=True).start(seconds)


async def kept(fetch: Callable[[], Awaitable[T]], update: Callable[[T], object], seconds: float | None = 1) -> Live[T]:
    """For elements that stay, such as a chart, and that `update` changes in place."""
    return await Live(fetch, update, redraws=False).start(seconds)


def watch_sign_in(session: Session) -> None:
    """Take the page off the screen once its sign-in has ended, or its user's rights have changed."""

    async def check() -> None:
        try:
            changed = await session.server.get("me") != session.me
        except Refused as refusal:
            changed = refusal.status == 401
        if changed:
            ui.navigate.reload()

    ui.timer(SIGN_IN_CHECK_SECONDS, check, immediate=False)
