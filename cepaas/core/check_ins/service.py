from typing import Any

from pydantic import BaseModel, Field

from cepaas.core.errors import Unauthenticated
from cepaas.policy import Compliance
from cepaas.store import Database, check_ins, commands, policies
from cepaas.store.check_ins import CheckIn
from cepaas.store.devices import Suspension
from cepaas.store.sealing import Sealer


class CheckInAnswer(BaseModel):
    suspended: bool
    compliance: Compliance | None = Field(description="Null unless the check-in had settings.")
    policy: dict[str, Any] | None = Field(description="The effective policy; null if a person suspended the device.")
    operations: list[dict[str, Any]] = Field(description="All that have no result yet, oldest first.")
    unknown_operations: list[str] = Field(description="The ids of results that match no operation.")


def check_in(database: Database, sealer: Sealer, identity: str, said: CheckIn) -> CheckInAnswer:
    with database.write() as session:
        outcome = check_ins.apply(session, identity, said)
        if outcome is None:
            raise Unauthenticated("the device has been deleted")
        waiting = commands.waiting(session, [identity])
        commands.mark_delivered(session, [command.serial for command in waiting])
        # Such a device may have been stolen. It should hear of a wipe, but not of the Wi-Fi password.
        trusted = outcome.device.suspended_by != Suspension.MANUAL
        return CheckInAnswer(
            suspended=outcome.suspended,
            compliance=outcome.compliance,
            policy=policies.document(session, sealer, outcome.device) if trusted else None,
            operations=[commands.document(command) for command in waiting],
            unknown_operations=outcome.unknown_operations,
        )
