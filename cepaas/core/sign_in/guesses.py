"""Whose allowance a guess at a password is taken from.

An account has one allowance for each address, and one for all unfamiliar addresses together. So a guesser with many
addresses gains little, and cannot keep the owner out of anywhere that they have signed in from before.
"""

import ipaddress

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from cepaas.store import throttle
from cepaas.store.models import User, now_ms
from cepaas.store.models.people import KnownAddress
from cepaas.store.throttle import Allowance

BY_ACCOUNT_AND_ADDRESS = Allowance(burst=5, refill_seconds=60)
BY_ACCOUNT = Allowance(burst=20, refill_seconds=30)  # one address alone cannot use it up
BY_ADDRESS = Allowance(burst=100, refill_seconds=3)  # a whole hospital may be behind one
KNOWN_ADDRESSES_MAX = 20


def allowances(
    session: Session, tenant: str, name: str, user: User | None, address: str | None
) -> dict[str, Allowance]:
    """The same whether or not the user exists, unless they have signed in from this very address."""
    network = network_of(address)
    found = {_key(tenant, name, network): BY_ACCOUNT_AND_ADDRESS, _key(network): BY_ADDRESS}
    if session.get(KnownAddress, (user.id if user else "", network)) is None:
        found[_key(tenant, name)] = BY_ACCOUNT
    return found


def remember(session: Session, user: User, address: str | None) -> None:
    session.merge(KnownAddress(user_id=user.id, address=network_of(address), seen_ms=now_ms()))
    own = KnownAddress.user_id == user.id
    recent = select(KnownAddress.address).where(own).order_by(KnownAddress.seen_ms.desc()).limit(KNOWN_ADDRESSES_MAX)
    session.execute(delete(KnownAddress).where(own, KnownAddress.address.not_in(recent)))


def forgive(session: Session, user: User, address: str | None) -> None:
    """Let in at once somebody who has just proved who they are in another way."""
    remember(session, user, address)
    throttle.forgive(session, _key(user.tenant, user.name, network_of(address)))


def network_of(address: str | None) -> str:
    """Whoever has one IPv6 address has the rest of its /64."""
    try:
        parsed = ipaddress.ip_address(address or "")
    except ValueError:
        return "unknown"
    if isinstance(parsed, ipaddress.IPv6Address):
        return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
    return str(parsed)


def _key(*parts: str) -> str:
    """In one case, or the way that spellings share an allowance would tell which organisations exist."""
    return ascii(("password", *parts)).lower()
