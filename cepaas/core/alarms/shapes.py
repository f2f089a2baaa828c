from datetime import datetime
from typing import Literal, Self

from pydantic import AwareDatetime, BaseModel, Field, model_validator

from cepaas.alarms import limits
from cepaas.core.web.shapes import Body, Text, UserName
from cepaas.language.plan import Severity
from cepaas.store.models.alarms import ChangeKind, Reason, State

OpenState = Literal["active", "acknowledged", "snoozed"]
StateFilter = Literal["open", "active", "acknowledged", "snoozed", "cleared"]


class Alarm(BaseModel):
    id: str
    app: str
    version: int = Field(description="Of the app, when it raised the alarm.")
    stream: str
    key: str | None = Field(description="Null if the event had none, and for an overflow.")
    title: str
    severity: Severity
    state: State = Field(description="An `active` alarm is one that nobody has answered.")
    count: int = Field(description="Of its events, the first included.")
    first_event: str = Field(description="An event's id. Retention or an erasure may have taken the event.")
    latest_event: str
    raised: datetime = Field(description="The time of its first event.")
    latest: datetime = Field(description="The time of its latest event.")
    backfill: bool = Field(description="Whether its first event came from a device's backlog.")
    overflow: bool = Field(description="Whether it stands for all the keys that found no room for an alarm.")
    assignee: str | None
    escalations: int
    acknowledged: datetime | None
    acknowledged_by: str | None
    snoozed_until: datetime | None
    cleared: datetime | None
    cleared_by: str | None = Field(description="Null unless a person cleared it.")
    cleared_reason: Reason | None


class Change(BaseModel):
    id: str = Field(description="Also the id of the complex event that published it.")
    kind: ChangeKind
    at: datetime
    by: str | None = Field(description="A user's name or an API key's id. Null for the server.")
    reason: Reason | None = Field(None, description="Why it was cleared, escalated or left without an assignee.")
    event: str | None = Field(None, description="The event that raised or cleared it.")
    assignee: str | None = None
    text: str | None = Field(None, description="Of a comment.")
    until: datetime | None = Field(None, description="Of a snooze.")


class Counts(BaseModel):
    """Of the alarms that are open."""

    open: int
    by_severity: dict[Severity, int]
    by_state: dict[OpenState, int]
    by_severity_and_state: dict[Severity, dict[OpenState, int]]


class Assignee(BaseModel):
    name: str
    full_name: str | None


class Assignment(Body):
    user: UserName | None = Field(default=None, description="Without one, the alarm is left with nobody.")


class Comment(Body):
    text: Text = Field(max_length=limits.COMMENT_CHARACTERS_MAX)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.text.strip():
            raise ValueError("a comment needs some text")
        return self


class Snooze(Body):
    model_config = Body.model_config | {"json_schema_extra": {"examples": [{"seconds": 900}]}}

    until: AwareDatetime | None = None
    seconds: int | None = Field(default=None, ge=1, le=limits.SNOOZE_SECONDS_MAX, description="From now.")

    @model_validator(mode="after")
    def _has_one_end(self) -> Self:
        if (self.until is None) == (self.seconds is None):
            raise ValueError('give either "until" or "seconds"')
        return self
