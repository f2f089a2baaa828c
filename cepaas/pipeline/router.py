"""Turns payloads into raw events, in the inbox of each app that reads them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from cepaas.engine import Event
from cepaas.formats.payloads import PayloadReader, Refusal, check
from cepaas.language import links
from cepaas.pipeline import origins
from cepaas.pipeline.deployment import Deployment
from cepaas.pipeline.outputs import Document
from cepaas.queue.records import SERVER_STREAMS, Message, Notice

# Readers keep no state between payloads, so tenants and successive deploys can share them.
_reader = lru_cache(maxsize=1024)(PayloadReader)

Fault = tuple[Refusal, str | None]  # with the app that refused, unless all did


class _View(NamedTuple):
    """The apps that declare a stream alike, and so share one decoding of each payload."""

    reader: PayloadReader
    deployments: list[Deployment]


class Tally:
    """What has been routed since the worker last looked."""

    __slots__ = ("messages", "raw_events", "unused_messages")

    def __init__(self) -> None:
        self.raw_events = 0
        self.unused_messages = 0
        self.messages: list[tuple[int, int, Message]] = []  # each with its offset, and its time as the apps saw it


class Router:
    def __init__(self, deployments: Mapping[str, Deployment], tally: Tally) -> None:
        """Raises `links.CircleError`."""
        self._tally = tally
        self._views: dict[str | None, list[_View]] = {}
        by_schema = {}
        for deployment in deployments.values():
            # Inputs only: a device cannot write to a stream that queries insert into.
            for stream, schema in deployment.app.inputs.items():
                if schema not in by_schema:
                    by_schema[schema] = _View(_reader(schema), [])
                    self._views.setdefault(stream, []).append(by_schema[schema])
                by_schema[schema].deployments.append(deployment)
        self._outputs = {stream for deployment in deployments.values() for stream in deployment.app.outputs}
        exported = {stream for deployment in deployments.values() for stream in deployment.app.exports} - SERVER_STREAMS
        # Kept apart, so that no message can reach them whatever stream it names.
        self._server_views = {stream: self._views.pop(stream, []) for stream in SERVER_STREAMS}
        self._imports = {stream: self._views.pop(stream) for stream in exported if stream in self._views}
        self._by_folded = {stream.casefold(): stream for stream in self._views if stream}

        self.linked: list[Deployment] = []  # the apps that feed each other, producers first
        self.unlinked: list[Deployment] = []
        for name in links.order({name: (each.app.inputs, each.app.exports) for name, each in deployments.items()}):
            app = deployments[name].app
            linked = any(stream in self._imports for stream in (*app.inputs, *app.exports))
            (self.linked if linked else self.unlinked).append(deployments[name])

    def route(self, message: Message | Notice, ts_ms: int, ingested_us: int) -> Sequence[Fault]:
        """Returns what is to become dead letters."""
        if isinstance(message, Message):
            views = self._views.get(message.stream)
            if views is None:
                return [(refusal, None) for refusal in self._without_reader(message)]
        else:
            views = self._server_views[message.stream]
        return self._deliver(
            views, (message.stream, ts_ms, (message.device, message.arrived_us, ingested_us)), message.payload
        )

    def export(self, document: Document, ts_ms: int) -> Sequence[Fault]:
        """Hand one app's event to those that read it. Each has its own view of it, as of a reading."""
        if document.stream not in self._imports:
            return ()
        head = (document.stream, ts_ms, origins.of_export(document))
        return self._deliver(self._imports[document.stream], head, msgspec.json.encode(document.data))

    def _deliver(self, views: list[_View], head: Event, payload: bytes) -> Sequence[Fault]:
        refused_by: dict[Refusal, list[Deployment]] = {}
        most = 0
        for reader, deployments in views:
            readings, refusals = reader.read(payload)
            events = [head + values for values in readings]
            for deployment in deployments:
                deployment.inbox += events
            for refusal in refusals:
                refused_by.setdefault(refusal, []).extend(deployments)
            most = max(most, len(events))
        self._tally.raw_events += most
        return _faults(refused_by, views) if refused_by else ()

    def _without_reader(self, message: Message) -> Sequence[Refusal]:
        """Devices often send before their app is deployed, so that alone is no fault. A likely mistake is one."""
        stream = message.stream
        if stream is None:
            reason = "the topic names no stream: publish to {tenant}/raw/{device}/{stream}"
        elif stream in SERVER_STREAMS:
            reason = f'stream "{stream}" is written by the server, and takes no readings'
        elif stream in self._outputs:
            reason = f'stream "{stream}" is written by queries, and takes no readings'
        elif meant := self._by_folded.get(stream.casefold()):
            reason = f'no app reads stream "{stream}"; did you mean "{meant}"?'
        else:
            refusals = check(message.payload)
            self._tally.unused_messages += not refusals
            return refusals
        return [Refusal(reason, message.payload)]


def _faults(refused_by: dict[Refusal, list[Deployment]], views: list[_View]) -> list[Fault]:
    readers = sum(len(view.deployments) for view in views)
    faults: list[Fault] = []
    for refusal, deployments in refused_by.items():
        if len(deployments) >= readers:
            faults.append((refusal, None))
        else:
            faults += [(refusal, deployment.deploy.app) for deployment in deployments]
    return faults
