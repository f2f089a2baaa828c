"""Behind a proxy, find the client's own address and scheme. Anybody can send these headers, so few are believed."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send


class BehindProxies:
    """Unlike Uvicorn's middleware, it lets only an address become the client's, which we log and throttle by."""

    def __init__(self, application: ASGIApp, trusted: Sequence[IPv4Network | IPv6Network]) -> None:
        self._application = application
        self._trusted = trusted

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._trusted and scope.get("client") and self._trusts(_address(scope["client"][0])):
            headers = Headers(scope=scope)
            # Each proxy appends whom it heard from. Left of the first stranger, the list is that stranger's word.
            for hop in reversed(",".join(headers.getlist("x-forwarded-for")).split(",")):
                if address := _address(hop.strip()):
                    scope["client"] = (str(address), 0)
                if not self._trusts(address):
                    break
            scheme = ",".join(headers.getlist("x-forwarded-proto")).rpartition(",")[2].strip().lower()
            if scheme in ("http", "https"):
                scope["scheme"] = scheme
        await self._application(scope, receive, send)

    def _trusts(self, address: IPv4Address | IPv6Address | None) -> bool:
        return address is not None and any(address in network for network in self._trusted)


def _address(hop: str) -> IPv4Address | IPv6Address | None:
    """Some proxies add the port: 192.0.2.1:4711 or [2001:db8::1]:4711."""
    if hop.startswith("["):
        hop = hop[1:].partition("]")[0]
    elif hop.count(":") == 1:
        hop = hop.partition(":")[0]
    try:
        address = ip_address(hop.partition("%")[0])
    except ValueError:
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
