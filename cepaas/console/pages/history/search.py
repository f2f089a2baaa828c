"""Fills a page from a search of history, whose own pages end early when little matches."""

import time
from collections.abc import Awaitable, Callable

from cepaas.console.api import Json

SEARCH_SECONDS_MAX = 1.0  # after which the user decides whether to look further back
REMEMBER_SECONDS = 60.0  # then what has been erased meanwhile leaves the page


class Search:
    """A poll takes one of the API's pages. It goes further back only if that one has changed."""

    def __init__(self, fetch: Callable[..., Awaitable[Json]]) -> None:
        self.found: Json = {"items": [], "next": None}
        self._fetch = fetch
        self._start: tuple[str | None, list[Json]] | None = None  # of what was found
        self._forget_at = 0.0

    async def page(self, *, cursor: str | None, limit: int) -> Json:
        began = time.monotonic()
        step = await self._fetch(cursor=cursor, limit=limit)
        if (start := (cursor, step["items"])) != self._start or began > self._forget_at:
            items = list(step["items"])
            while step["next"] and len(items) < limit and time.monotonic() - began < SEARCH_SECONDS_MAX:
                step = await self._fetch(cursor=step["next"], limit=limit - len(items))
                items += step["items"]
            # A reading has no id of its own.
            self.found = {"items": [{"id": number} | item for number, item in enumerate(items)], "next": step["next"]}
            self._start, self._forget_at = start, began + REMEMBER_SECONDS
        return self.found
