"""The two topics on which a device speaks of itself."""

from enum import StrEnum

from pydantic import ValidationError

from cepaas.access import Principal
from cepaas.store.check_ins import CHECK_IN_BYTES_MAX, CheckIn, Result


class Report(StrEnum):
    CHECK_IN = "check-in"
    RESULT = "result"


class UnreadableReport(Exception):
    """The message is for a dead letter."""


def report_of(principal: Principal, topic: str) -> Report | None:
    """None unless the topic is one of this very device's."""
    if principal.device is not None:
        for report in Report:
            if topic == f"{principal.tenant}/{report}/{principal.device}":
                return report
    return None


def read(report: Report, payload: bytes) -> CheckIn:
    """A result is a check-in that says nothing else."""
    if len(payload) > CHECK_IN_BYTES_MAX:
        raise UnreadableReport(f"the {report} has {len(payload)} bytes; the limit is {CHECK_IN_BYTES_MAX}")
    payload = payload.removeprefix("\N{BYTE ORDER MARK}".encode()).rstrip(b"\0")
    try:
        if report is Report.RESULT:
            return CheckIn(results=[Result.model_validate_json(payload)])
        return CheckIn.model_validate_json(payload or b"{}")
    except ValidationError as error:
        first = error.errors()[0]
        where = f'field "{".".join(map(str, first["loc"]))[:200]}": ' if first["loc"] else ""
        raise UnreadableReport(f"the {report} cannot be read: {where}{first['msg']}") from None
