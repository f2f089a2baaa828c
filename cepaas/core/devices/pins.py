"""The PIN with which the owner of a personal device consents to what could hurt them."""

import asyncio

from cepaas.core.devices import limits
from cepaas.core.errors import Refusal, Throttled
from cepaas.core.sign_in import passwords
from cepaas.store import Database, throttle
from cepaas.store.models import Device

PATTERN = "[0-9]{4,12}"
RULE = "4 to 12 digits"


class PinRefused(Refusal):
    status, code = 403, "pin"


async def verify(database: Database, device: Device, pin: str | None) -> str:
    """The hash that the PIN matches. Whoever acts on it must check, as they write, that it is still the device's."""
    if device.pin_hash is None:
        raise PinRefused(f'device "{device.id}" has no PIN; its owner sets one by enrolling it')
    if pin is None:
        raise PinRefused(f'device "{device.id}" is personal, so this needs the "pin" that its owner chose')
    # A guess is paid for first, or many could be made while one is being checked.
    guesses = {f"pin/{device.client_id}": throttle.Allowance(limits.PIN_GUESSES, limits.PIN_GUESS_SECONDS)}
    if wait_seconds := await asyncio.to_thread(throttle.charge, database, guesses):
        raise Throttled(f"there have been too many wrong PINs; try again in {wait_seconds} seconds", wait_seconds)
    if not await passwords.matches(device.pin_hash, pin):
        raise PinRefused("the PIN is wrong")
    await asyncio.to_thread(throttle.refund, database, guesses)
    return device.pin_hash


def require(device: Device, verified: str | None) -> None:
    if verified is None or verified != device.pin_hash:
        raise PinRefused(f'device "{device.id}" is personal, so this needs the PIN that its owner chose')
