"""Applies one tenant's records in order, and keeps its time."""

from collections.abc import Callable, Iterator

import msgspec

from cepaas.pipeline.deployment import NEVER_MS, Deployment, DeploymentState
from cepaas.pipeline.outputs import DeadLetter, Output, digest
from cepaas.pipeline.router import Router, Tally
from cepaas.queue.interface import Batch
from cepaas.queue.records import Change, Deploy, Message, Notice, Rejected


class PipelineState(msgspec.Struct):
    """With the log from `offset` on, this decides everything that the tenant will ever produce."""

    offset: int = 0
    clock_ms: int = 0
    sequence: int = 0
    deployments: list[DeploymentState] = []


class Pipeline:
    """Outputs come lazily, so that a burst need not fit in memory. Exhaust each iterator before the next call.

    `now_us` fills in the `timing` of events, and decides nothing.
    """

    def __init__(self, tenant: str, now_us: Callable[[], int], state: PipelineState | None = None) -> None:
        state = state or PipelineState()
        self.tenant = tenant
        self.offset = state.offset
        self.tally = Tally()
        self.deployments = {
            each.deploy.app: Deployment(tenant, each.deploy, state.clock_ms, each) for each in state.deployments
        }
        self._now_us = now_us
        self._clock_ms = state.clock_ms
        self._sequence = state.sequence
        self._router = Router(self.deployments.values(), self.tally)

    @property
    def due_ms(self) -> int:
        """The earliest time at which `advance` has work."""
        return min((deployment.due_ms for deployment in self.deployments.values()), default=NEVER_MS)

    def snapshot(self) -> PipelineState:
        deployments = [deployment.snapshot() for deployment in self.deployments.values()]
        return PipelineState(self.offset, self._clock_ms, self._sequence, deployments)

    def apply(self, batch: Batch, ingested_us: int) -> Iterator[Output]:
        assert batch.offset == self.offset
        self._clock_ms = max(self._clock_ms, batch.clock_us // 1000)
        for offset, record in enumerate(batch.records, batch.offset):
            if not isinstance(record, (Message, Notice)):
                if isinstance(record, Rejected):
                    letter_id, ts_ms = digest(self.tenant, offset, record.arrived_us), record.arrived_us // 1000
                    yield DeadLetter(letter_id, ts_ms, record.reason, record.payload, record.device)
                else:
                    yield from self._change(record)
                continue
            # Producers race, and wall clocks step back. A tenant's time does not.
            if (arrived_ms := record.arrived_us // 1000) > self._clock_ms:
                self._clock_ms = arrived_ms
            if faults := self._router.route(record, self._clock_ms, ingested_us):
                for ordinal, ((reason, payload), app) in enumerate(faults):
                    letter_id = digest(self.tenant, offset, record.arrived_us, ordinal)
                    yield DeadLetter(letter_id, self._clock_ms, reason, payload, record.device, record.stream, app)
        yield from self._run_apps()
        self.offset = batch.end

    def advance(self, clock_us: int) -> Iterator[Output]:
        """Move to the log's clock. Call it only when no record from before that time is left to apply."""
        self._clock_ms = max(self._clock_ms, clock_us // 1000)
        return self._run_apps()

    def _run_apps(self) -> Iterator[Output]:
        for deployment in self.deployments.values():
            if deployment.inbox or deployment.due_ms <= self._clock_ms:
                yield from deployment.run(self._clock_ms, self._now_us)

    def _change(self, change: Change) -> Iterator[Output]:
        if change.sequence <= self._sequence:
            return
        self._sequence = change.sequence
        # The outgoing version's timers fire up to this instant, whether or not a tick happened to come first.
        yield from self.advance(change.at_us)
        if isinstance(change, Deploy):
            try:
                self.deployments[change.app] = Deployment(self.tenant, change, self._clock_ms)
            except Exception as error:
                reason = f'version {change.version} of app "{change.app}" could not start: {error}'
                letter_id = digest(self.tenant, change.app, change.version, change.sequence)
                yield DeadLetter(letter_id, self._clock_ms, reason, app=change.app, error=error)
        else:
            self.deployments.pop(change.app, None)
        self._router = Router(self.deployments.values(), self.tally)
