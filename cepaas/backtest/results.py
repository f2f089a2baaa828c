"""What passes between the core and a backtest's process. The API shows a `Result` as it is."""

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from cepaas.backtest import limits
from cepaas.engine import QueryReport

FORMAT_VERSION = 1

Change = Literal["added", "removed"]
Record = dict[str, Any]  # an event, as `cepaas run --evidence` prints it


class Failure(Exception):
    """The backtest cannot go on. The text is the reason that its user sees."""


@dataclass
class SetAside:
    """A reading that could not be used. One from a file has a line, and a stored one the other three."""

    reason: str
    line: int | None = None
    ts: int | None = None
    stream: str | None = None
    device: str | None = None


@dataclass
class VersionRun:
    """What the draft, or the live version, made of the input."""

    readings: int = 0
    events: int = 0
    alarms: int | None = None  # that it would have opened; None if it declares none
    set_aside: int = 0
    first_set_aside: list[SetAside] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    queries: list[QueryReport] = field(default_factory=list)

    def refuse(self, reading: SetAside) -> None:
        self.set_aside += 1
        if self.set_aside <= limits.MESSAGES_MAX:
            reading.reason = reading.reason[: limits.MESSAGE_CHARACTERS_MAX]
            self.first_set_aside.append(reading)

    def note(self, message: str) -> None:
        if len(self.notes) < limits.MESSAGES_MAX:
            self.notes.append(message[: limits.MESSAGE_CHARACTERS_MAX])
        else:
            self.notes[limits.MESSAGES_MAX :] = ["more notes are not shown"]


@dataclass
class StreamCounts:
    stream: str
    live: int = 0
    draft: int = 0
    added: int = 0
    removed: int = 0


@dataclass
class Result:
    """Without a live version, every event of the draft is added. Only `listed` of the differences are kept."""

    added: int
    removed: int
    listed: int
    streams: list[StreamCounts]
    draft: VersionRun
    live: VersionRun | None
    live_version: int | None


class Difference(msgspec.Struct, array_like=True):
    change: Change
    stream: str
    document: bytes  # as the API lists it


class Order(msgspec.Struct):
    """A line on the process's standard input. Its answers are lines of progress, and a `Findings` in a file."""

    database_url: str
    backtest: int  # its serial
    allowance: limits.Allowance
    findings_fd: int
    file_fd: int | None


class Findings(msgspec.Struct):
    failure: str | None = None
    result: bytes | None = None  # a `Result`, in JSON
    differences: list[Difference] = []
