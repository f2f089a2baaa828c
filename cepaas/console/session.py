"""Who is looking at a page, and at which tenant."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from typing import Self

from cepaas.console import addresses
from cepaas.console.api import Api, Json

SCOPE_KEY = "cepaas.session"  # where the entrance leaves it for the page

Instant = str | int | float  # as the API gives them: ISO 8601, or Unix milliseconds


@dataclass(frozen=True)
class Session:
    server: Api  # under /api/v1
    me: Json  # as GET /api/v1/me answered when the page was opened
    zone: tzinfo = UTC  # the browser's
    tenant: str | None = None  # of the page; an operator moves among them

    def at(self, tenant: str | None) -> Self:
        return replace(self, tenant=tenant)

    @property
    def api(self) -> Api:
        """Under the page's tenant."""
        assert self.tenant is not None
        return self.server.of_tenant(self.tenant)

    def may(self, right: str) -> bool:
        """Only to leave out what would be refused. It is the API that decides."""
        return right in self.me["rights"]

    def link(self, *path: object, **query: object) -> str:
        """The address of one of the tenant's pages."""
        return addresses.path("t", self.tenant, *path, **query)

    def export_link(self, *path: object, **query: object) -> str:
        """The address from which a browser gets the API's `T/…/export`, at any size."""
        return addresses.DOWNLOAD + addresses.path(self.tenant, *path, "export", **query)

    def local(self, instant: Instant) -> datetime:
        if isinstance(instant, str):
            return datetime.fromisoformat(instant).astimezone(self.zone)
        return datetime.fromtimestamp(instant / 1000, self.zone)

    def time(self, instant: Instant | None, *, precise: bool = False) -> str:
        """In the browser's zone, with the date unless it is today."""
        if instant is None:
            return ""
        try:
            moment = self.local(instant)
        except (OverflowError, OSError, ValueError):  # a device chooses its own times
            return str(instant)
        clock = moment.time().isoformat("milliseconds" if precise else "seconds")
        return clock if moment.date() == datetime.now(self.zone).date() else f"{moment.date()} {clock}"
