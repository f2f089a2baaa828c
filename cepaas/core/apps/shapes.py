"""Apps in requests and answers."""

from datetime import datetime
from typing import Annotated, Literal, cast

from pydantic import BaseModel, Field

from cepaas.core import limits
from cepaas.core.apps.deploying import Outcome
from cepaas.core.web.shapes import Body, Label, Text, instant
from cepaas.store.models.apps import AppVersion, DeployedApp

State = Literal["running", "paused", "suspended", "expired"]
VERSION_MAX = 2**53


class AppSource(Body):
    language: Label = "siddhi"
    source: Text
    lifetime_seconds: Annotated[int, Field(ge=1, le=limits.APP_LIFETIME_SECONDS_MAX, strict=True)] | None = Field(
        None, description="It stops by itself this long after this request. Without it, the app has no end."
    )


class Rollback(Body):
    version: Annotated[int, Field(ge=1, le=VERSION_MAX, strict=True)]


class AppWarning(BaseModel):
    message: str
    line: int
    column: int
    code: str


class AppSummary(BaseModel):
    name: str
    version: int
    state: State
    reason: str | None = Field(description="Why it is suspended.")
    language: str
    inputs: list[str] = Field(description="The streams that it reads, from devices or from other apps.")
    outputs: list[str] = Field(description="The complex streams that it writes.")
    exports: list[str] = Field(description="The outputs that the tenant's other apps may read.")
    lifetime_seconds: int | None
    expires: datetime | None
    created: datetime
    updated: datetime


class App(AppSummary):
    source: str
    warnings: list[AppWarning]


class QueryChanges(BaseModel):
    """The names of the queries, by what became of their state."""

    kept: list[str]
    reset: list[str]
    added: list[str]
    removed: list[str]


class ChangedApp(App):
    queries: QueryChanges


class AppVersionSummary(BaseModel):
    version: int
    language: str
    author: str = Field(description="The name of the user, or the id of the API key, that deployed it.")
    restores: int | None = Field(description="The version that it rolled back to.")
    created: datetime


class AppVersionSource(AppVersionSummary):
    source: str


def summarise(app: DeployedApp) -> AppSummary:
    return AppSummary(
        name=app.name,
        version=app.version,
        state=cast(State, app.state_now),
        reason=app.reason,
        language=app.language,
        inputs=app.inputs,
        outputs=app.outputs,
        exports=app.exports,
        lifetime_seconds=app.lifetime_seconds,
        expires=None if app.expires_ms is None else instant(app.expires_ms),
        created=instant(app.created_ms),
        updated=instant(app.updated_ms),
    )


def show(app: DeployedApp) -> App:
    return App(**dict(summarise(app)), source=app.source, warnings=[AppWarning(**each) for each in app.warnings])


def show_outcome(outcome: Outcome) -> ChangedApp:
    queries = QueryChanges.model_validate(outcome.changes, from_attributes=True)
    answer = ChangedApp(**dict(show(outcome.app)), queries=queries)
    answer.warnings += [AppWarning(**advice._asdict()) for advice in outcome.warnings]
    return answer


def summarise_version(row: AppVersion) -> AppVersionSummary:
    return AppVersionSummary(
        version=row.version,
        language=row.language,
        author=row.author,
        restores=row.restores,
        created=instant(row.created_ms),
    )


def show_version(row: AppVersion) -> AppVersionSource:
    return AppVersionSource(**dict(summarise_version(row)), source=row.source)
