"""Whether what a device reports of itself is what its policy asks."""

import math
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from cepaas.policy.judging import listed
from cepaas.policy.rules import Name, Names, Rules

SAMPLING_TOLERANCE = 0.01  # a divided clock seldom gives the very rate that was asked for

Status = Literal["unknown", "compliant", "noncompliant", "suspended"]


class Reported(BaseModel):
    """A device's settings. One that is left out stays as last reported."""

    # Newer firmware may report more than we know, and must still be able to check in.
    model_config = ConfigDict(extra="ignore", frozen=True, allow_inf_nan=False)

    applications: Names | None = None
    encrypted: bool | None = None
    wifi_ssid: Name | None = None
    vpn_server: Name | None = None
    sampling_hz: float | None = None


class Reason(BaseModel):
    rule: str
    detail: str


class Compliance(BaseModel):
    status: Status = Field(description="Unknown until the device reports its settings.")
    reasons: list[Reason]


def reasons(rules: Rules, reported: Reported) -> list[Reason]:
    """Why the device does not comply. Saying nothing of a setting that the policy asks for is such a reason."""
    return [Reason(rule=rule, detail=detail) for rule, detail in _faults(rules, reported)]


def suspension_due_ms(rules: Rules, violating_since_ms: int | None) -> int | None:
    if rules.on_violation != "suspend" or violating_since_ms is None:
        return None
    return violating_since_ms + 1000 * (rules.grace_seconds or 0)


def _faults(rules: Rules, reported: Reported) -> Iterator[tuple[str, str]]:
    yield from _application_faults(rules, reported.applications)
    if rules.require_encryption and not reported.encrypted:
        yield "require_encryption", f"its storage is not {'reported as ' * (reported.encrypted is None)}encrypted"
    if rules.wifi and reported.wifi_ssid != rules.wifi.ssid:
        yield "wifi", _differs("Wi-Fi network", reported.wifi_ssid, rules.wifi.ssid)
    if rules.vpn and (reported.vpn_server or "").casefold() != rules.vpn.server.casefold():
        yield "vpn", _differs("VPN server", reported.vpn_server, rules.vpn.server)
    if rules.sampling_hz and not math.isclose(reported.sampling_hz or 0, rules.sampling_hz, rel_tol=SAMPLING_TOLERANCE):
        yield "sampling_hz", _differs("sampling rate", reported.sampling_hz, rules.sampling_hz)


def _application_faults(rules: Rules, installed: tuple[str, ...] | None) -> Iterator[tuple[str, str]]:
    allowed, blocked = rules.allowed_applications, rules.blocked_applications
    if installed is None:
        if allowed is not None or blocked:
            yield "blocked_applications" if blocked else "allowed_applications", "its applications are not reported"
        return
    names = {name.casefold(): name for name in installed}
    if found := names.keys() & {name.casefold() for name in blocked or ()}:
        yield "blocked_applications", f"it has {listed(tuple(names[key] for key in sorted(found)))}: blocked"
    if allowed is not None and (extra := names.keys() - {name.casefold() for name in allowed}):
        yield "allowed_applications", f"it has {listed(tuple(names[key] for key in sorted(extra)))}: not allowed"


def _differs(what: str, found: object, wanted: object) -> str:
    return f"its {what} is {'not reported' if found is None else found}, and should be {wanted}"
