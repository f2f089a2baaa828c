"""Runs the draft and then the live version over one input, and compares what they made."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

import msgspec

from cepaas.backtest import files, periods, versions
from cepaas.backtest.comparison import Comparison
from cepaas.backtest.limits import Allowance
from cepaas.backtest.results import Failure, Findings, Record, Result
from cepaas.backtest.stored import Period
from cepaas.backtest.versions import Version, Versions
from cepaas.formats.recordings import choose_options
from cepaas.pipeline.alarms import Rehearsal
from cepaas.store import Database
from cepaas.store.models.backtests import Backtest

Progress = Callable[[float], object]  # is told how much is done, from 0 to 1
_Play = Callable[[Version, Callable[[Record], object], Progress], None]


def run(database: Database, serial: int, file_fd: int | None, allowance: Allowance, progress: Progress) -> Findings:
    """Raises `Failure`."""
    with database.read() as session:
        if (backtest := session.get(Backtest, serial)) is None:
            raise Failure("it has been deleted")
        loaded = versions.load(session, backtest)
    play = _choose_input(database, backtest, loaded, file_fd)
    draft, live, _ = loaded
    both = [draft, live] if live else [draft]

    def advance(finished: int, share: float) -> None:
        progress((finished + share) / len(both))

    with closing(Comparison(allowance)) as comparison:

        def keep(version: Version, alarms: Rehearsal, record: Record) -> None:
            version.run.events += 1
            if version.run.events > allowance.events:
                raise Failure(
                    f"{version.title} makes more than {allowance.events:,} events; "
                    "choose a shorter period or a smaller file"
                )
            comparison.add(record, is_draft=version is draft)
            alarms.add(record["stream"], record["ts"], record["data"])

        for number, version in enumerate(both):
            alarms = Rehearsal(version.plan)
            play(version, partial(keep, version, alarms), partial(advance, number))
            version.run.alarms = alarms.raised.total() if version.plan.alarms else None
        streams, differences = comparison.finish(stream for version in both for stream in version.plan.outputs)

    result = Result(
        added=sum(each.added for each in streams),
        removed=sum(each.removed for each in streams),
        listed=len(differences),
        streams=streams,
        draft=draft.run,
        live=live.run if live else None,
        live_version=live.deploy.version if live else None,
    )
    return Findings(result=msgspec.json.encode(result), differences=differences)


def _choose_input(database: Database, backtest: Backtest, loaded: Versions, file_fd: int | None) -> _Play:
    if backtest.file is not None:
        assert file_fd is not None
        inputs = loaded.draft.plan.inputs
        options = choose_options(inputs, **msgspec.structs.asdict(msgspec.convert(backtest.file, files.Choices)))
        return lambda version, emit, progress: files.play(version, file_fd, options, inputs, emit, progress)
    assert backtest.since_ms is not None and backtest.until_ms is not None
    period = Period.open(database, backtest.tenant, backtest.since_ms, backtest.until_ms)
    return lambda version, emit, progress: periods.play(version, loaded.feeders, period, emit, progress)
