"""The other end of a conversation: who it is, how it is answered, and the record of what it was refused."""

import logging
from dataclasses import dataclass

from cepaas.access import Principal
from cepaas.policy import Rule, Violation
from cepaas.store.audit import Entry, Refusals
from cepaas_broker.actions import Action
from cepaas_broker.connection import Connection
from cepaas_broker.wire.packets import Refusal, Refused
from cepaas_broker.wire.replies import Replies

_REFUSAL_BY_RULE = {Rule.PAYLOAD: Refusal.PAYLOAD_SIZE, Rule.QOS: Refusal.QOS, Rule.CONNECTIONS: Refusal.QUOTA}

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Peer:
    connection: Connection
    refusals: Refusals
    replies: Replies
    principal: Principal | None = None
    _logged: bool = False

    def __str__(self) -> str:
        who = f"{self.principal.tenant}/{self.principal.id}" if self.principal else "the MQTT client"
        return f"{who} at {self.connection.origin.address}"

    def audit(self, action: Action, target: str | None, detail: str, tenant: str | None = None) -> None:
        """`tenant` is whose log it belongs in while nobody has signed in."""
        tenant = self.principal.tenant if self.principal else tenant
        address = self.connection.origin.address
        entry = Entry(tenant, action, target and target[:200], detail, address=address)
        self.refusals.note(entry.by(self.principal))

    def log_once(self, what: str, detail: str) -> None:
        """For refusals that leave the connection open, and so can come without end."""
        if not self._logged:
            self._logged = True
            log.info("Refused %s %s: %s", self, what, detail)


def refused_for(violation: Violation) -> Refused:
    """Enforcement has already put it in the audit log."""
    return Refused(_REFUSAL_BY_RULE.get(violation.rule, Refusal.NOT_AUTHORIZED), str(violation))
