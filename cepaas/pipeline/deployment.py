"""One deployed version of an app: its runtime, and the ids of what it detects."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from cepaas.engine import Event, Runtime
from cepaas.language import parse
from cepaas.pipeline.outputs import ComplexEvent, DeadLetter, Document, Evidence, Output, Timing, digest
from cepaas.queue.records import Deploy

NEVER_MS = 2**63


class DeploymentState(msgspec.Struct):
    deploy: Deploy
    runtime: Any  # None once the app is suspended
    counts: dict[str, tuple[int, int]]


class Deployment:
    def __init__(self, tenant: str, deploy: Deploy, start_ms: int, state: DeploymentState | None = None) -> None:
        self.tenant = tenant
        self.deploy = deploy
        self.app = parse(deploy.source, language=deploy.language)
        self.inbox: list[Event] = []
        self._runtime: Runtime | None = None
        if state is None:
            self._runtime = Runtime(self.app, start_ms, seed=f"{tenant}/{deploy.app}/{deploy.sequence}")
        elif state.runtime is not None:
            self._runtime = Runtime.restore(self.app, state.runtime)
        # For each stream, the highest ts so far and the number of events since it rose. Only the order of events
        # within a stream is independent of batching, so an id may rest on nothing else.
        self._counts = dict(state.counts) if state else {}
        self._identity = (tenant, deploy.app, deploy.version, deploy.sequence)
        self._prefixes = {stream: digest(*self._identity, stream) for stream in self.app.outputs}

    @property
    def suspended(self) -> bool:
        return self._runtime is None

    @property
    def due_ms(self) -> int:
        return NEVER_MS if self._runtime is None else self._runtime.due_ms

    def snapshot(self) -> DeploymentState:
        state = None if self._runtime is None else self._runtime.snapshot()
        return DeploymentState(self.deploy, state, dict(self._counts))

    def run(self, until_ms: int, now_us: Callable[[], int]) -> Iterator[Output]:
        """Feed the inbox to the app, then fire its timers."""
        events, runtime = self.inbox, self._runtime
        self.inbox = []
        if runtime is None:
            return
        try:
            if events:
                yield from self._describe(runtime, runtime.feed(events), now_us())
            if runtime.due_ms <= until_ms:
                yield from self._describe(runtime, runtime.advance(until_ms), now_us())
        except Exception as error:
            # Its state may be half changed, and an alarm raised from that could be a false one.
            self._runtime = None
            reason = f'app "{self.deploy.app}" failed and is suspended until it is deployed again: {error!r}'
            yield DeadLetter(digest(*self._identity), until_ms, reason, app=self.deploy.app, error=error)

    def _describe(self, runtime: Runtime, outputs: list[Event], detected_us: int) -> Iterator[ComplexEvent]:
        data = runtime.data
        for output in outputs:
            stream, ts_ms = output[0], output[1]
            raw_events, cut = runtime.evidence(output)
            _, arrived_us, ingested_us = raw_events[0][2] if raw_events else (None, None, None)
            yield ComplexEvent.of(
                Document(
                    id=self._next_id(stream, ts_ms),
                    tenant=self.tenant,
                    app=self.deploy.app,
                    version=self.deploy.version,
                    stream=stream,
                    ts=ts_ms,
                    data=data(output),
                    evidence=[Evidence(raw[0], raw[2][0], raw[1], data(raw)) for raw in raw_events],
                    evidence_truncated=cut,
                    timing=Timing(arrived_us, ingested_us, detected_us),
                )
            )

    def _next_id(self, stream: str, ts_ms: int) -> str:
        highest_ms, ordinal = self._counts.get(stream, (ts_ms, 0))
        if ts_ms > highest_ms:
            highest_ms, ordinal = ts_ms, 0
        self._counts[stream] = (highest_ms, ordinal + 1)
        # A stream's ids ascend, which keeps the history's index cheap to write.
        return f"{self._prefixes[stream]}-{highest_ms}-{ordinal}"
