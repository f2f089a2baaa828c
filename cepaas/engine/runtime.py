"""One running app."""

import hashlib
import heapq
import uuid
from collections.abc import Sequence
from typing import Any, Self

from cepaas.engine import attributes, evidence
from cepaas.engine.events import NEVER_MS, ORIGIN, STREAM, TS, Event
from cepaas.engine.program import Program
from cepaas.engine.snapshots import FORMAT_VERSION, EventReader, EventWriter, SnapshotError
from cepaas.engine.sweeper import Sweeper
from cepaas.language.plan import App

_Timer = tuple[int, int, int, Any]  # due, query, the order in which it was set, partition key


class Runtime:
    def __init__(self, app: App, start_ms: int, seed: str = "") -> None:
        """Compile the app. `seed` makes the results of `UUID()` differ from those of every other run."""
        self.app = app
        self.now_ms = start_ms
        self._seed = seed
        self._uuids = 0
        self._timers_set = 0
        self._firing: int | None = None  # the query whose timer is running
        self._timers: list[_Timer] = [(NEVER_MS, 0, 0, None)]  # never empty, so that the next one is `[0]`
        self._outputs: list[Event] = []
        self._readers: dict[str, attributes.Reader] = {}

        self._program = program = Program(app)
        self._namespace = program.code.namespace
        self._namespace.update(
            outputs=self._outputs,
            timers=self._timers,
            fire=self._fire,
            schedule=self._schedule,
            precedes_timers_of=self._precedes_timers_of,
            next_uuid=self._uuid,
        )
        self._feed = self._namespace["feed"]
        for instances in program.instances:
            if instances.stateful and not instances.partitioned:
                instances.create(None)
        self._sweeper = Sweeper(program.instances)

    @property
    def source(self) -> str:
        """The generated Python."""
        return self._program.code.source

    @property
    def due_ms(self) -> int:
        """The earliest time at which `advance` has anything to do."""
        return min(self._timers[0][0], self._sweeper.due_ms)

    def feed(self, events: Sequence[Event]) -> list[Event]:
        """Process events of the app's inputs, whose times never go back, and return what the queries inserted."""
        if events:
            self._feed(events)
            self.now_ms = events[-1][TS]
            self._sweeper.note(len(events), self.now_ms)
        return self._take_outputs()

    def advance(self, now_ms: int) -> list[Event]:
        """Move the clock. Every timer on the way fires at its own time."""
        self.now_ms = max(self.now_ms, now_ms)
        self._fire(self.now_ms)
        self._sweeper.note(0, self.now_ms)
        return self._take_outputs()

    def data(self, event: Event) -> dict[str, Any]:
        """An event's attributes, as JSON can hold them: an infinity or a NaN is null."""
        read = self._readers.get(event[STREAM])
        if read is None:
            read = self._readers[event[STREAM]] = attributes.reader(self.app.streams[event[STREAM]])
        return read(event)

    @staticmethod
    def evidence(output: Event) -> tuple[list[Event], bool]:
        """The raw events behind an output, earliest first, and whether some were left out."""
        return evidence.tidied(output[ORIGIN])

    def held(self) -> int:
        """About how many events, matches and keys the app holds. It sweeps first, so it is not cheap."""
        self._sweeper.sweep(self.now_ms, everything=True)
        return self._sweeper.held + sum(map(len, self._program.keys.values()))

    def snapshot(self) -> dict[str, Any]:
        """The whole state as plain data, in terms of the plan and not of the generated code."""
        self._sweeper.sweep(self.now_ms, everything=True)
        events = EventWriter(self.app.inputs)
        queries = [
            [
                [key, {name: part.dump(state, events) for name, part in instances.parts.items()}]
                for key, state in instances.states.items()
            ]
            for instances in self._program.instances
        ]
        return {
            "format": FORMAT_VERSION,
            "now_ms": self.now_ms,
            "seed": self._seed,
            "uuids": self._uuids,
            "timers": [[due_ms, query, key] for due_ms, query, _, key in sorted(self._timers)[:-1]],
            "partitions": [[number, list(keys)] for number, keys in self._program.keys.items()],
            "queries": queries,
            "raw_events": events.raw,
            "derived_events": events.derived,
        }

    @classmethod
    def restore(cls, app: App, snapshot: dict[str, Any]) -> Self:
        if snapshot["format"] > FORMAT_VERSION:
            found = f"the snapshot has format {snapshot['format']} and this release reads up to {FORMAT_VERSION}"
            raise SnapshotError(f"{found}; upgrade cepaas")
        if len(snapshot["queries"]) != len(app.queries):
            raise SnapshotError("the snapshot is of another app")
        runtime = cls(app, snapshot["now_ms"], snapshot["seed"])
        runtime._uuids = snapshot["uuids"]
        events = EventReader(snapshot["raw_events"], snapshot["derived_events"])
        for instances, saved in zip(runtime._program.instances, snapshot["queries"], strict=True):
            for key, parts in saved:
                state = instances.create(key)
                for name, part in instances.parts.items():
                    part.load(state, parts[name], events)
        for number, keys in snapshot["partitions"]:
            runtime._program.keys[number].update(dict.fromkeys(keys))
        for timer in snapshot["timers"]:
            runtime._schedule(*timer)
        runtime._sweeper.note(len(snapshot["raw_events"]), runtime.now_ms)
        return runtime

    def _take_outputs(self) -> list[Event]:
        outputs = self._outputs.copy()
        self._outputs.clear()
        return outputs

    # Called by generated code

    def _schedule(self, due_ms: int, query: int, key: Any) -> None:
        self._timers_set += 1
        heapq.heappush(self._timers, (min(due_ms, NEVER_MS - 1), query, self._timers_set, key))

    def _fire(self, now_ms: int) -> None:
        while self._timers[0][0] <= min(now_ms, NEVER_MS - 2):
            due_ms, query, _, key = heapq.heappop(self._timers)
            instances = self._program.instances[query]
            assert instances.on_timer is not None
            self._firing = query
            self._namespace[instances.on_timer](instances.states[key], due_ms, key)
        self._firing = None

    def _precedes_timers_of(self, query: int) -> bool:
        return self._firing is not None and self._firing < query

    def _uuid(self) -> str:
        self._uuids += 1
        digest = hashlib.blake2b(f"{self._seed}/{self._uuids}".encode(), digest_size=16).digest()
        return str(uuid.UUID(bytes=digest, version=4))
