"""One running app."""

import hashlib
import uuid
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any, Self

from cepaas.engine import attributes, evidence
from cepaas.engine.events import NEVER_MS, ORIGIN, STREAM, TS, Event, Fault
from cepaas.engine.eventtime import Driver, saving
from cepaas.engine.patterns.matches import Matches
from cepaas.engine.program import Program
from cepaas.engine.reports import QueryReport, Reporter
from cepaas.engine.resends import Resends
from cepaas.engine.rules import Demands
from cepaas.engine.snapshots import FORMAT_VERSION, EventReader, EventWriter, SnapshotError, without_collection
from cepaas.engine.sweeper import Sweeper
from cepaas.engine.tables import Rows
from cepaas.engine.timers import Timers
from cepaas.language import changes
from cepaas.language.plan import App

Snapshot = dict[str, Any]


class Runtime:
    def __init__(self, app: App, start_ms: int, seed: str = "") -> None:
        """Compile the app. `seed` makes the results of `UUID()` differ from those of every other run."""
        self.app = app
        self.now_ms = start_ms
        self.resends = Resends(app.unique)
        self._seed = seed
        self._uuids = 0
        self._timers = Timers(self._on_timer)
        self._outputs: list[Event] = []
        self._readers: dict[str, attributes.Reader] = {}
        self._demands: dict[str, Demands] = {}

        self._program = Program(app, self._timers)
        self._namespace = self._program.code.namespace
        self._namespace.update(outputs=self._outputs, next_uuid=self._uuid)
        self._queries = self._program.instances
        self._reporter = Reporter(app, self._program)
        self._program.start(start_ms)
        self._driver = Driver(app, app.event_time, self._program, self._timers, start_ms) if app.event_time else None
        self._feed = self._driver.feed if self._driver else self._namespace["feed"]
        self._sweeper = Sweeper([] if self._driver else self._queries)  # a driver sweeps each key by its own clock

    @property
    def source(self) -> str:
        """The generated Python."""
        return self._program.code.source

    @property
    def due_ms(self) -> int:
        """The earliest time at which `advance` has anything to do."""
        if self._driver:
            return self._driver.domains.due_ms
        return min(self._timers.heap[0][0], self._sweeper.due_ms)

    def feed(self, events: Sequence[Event]) -> list[Event]:
        """Process events of the app's inputs, whose times never go back, and return what the queries inserted."""
        if self.app.unique:
            events = self.resends.without(events)
        if events:
            if self._driver:
                self._program.count(events)
            self._feed(events)
            self.now_ms = events[-1][TS]
            self._sweeper.note(len(events), self.now_ms)
        return self._take_outputs()

    def advance(self, now_ms: int) -> list[Event]:
        """Move the clock. Every timer on the way fires at its own time."""
        self.now_ms = max(self.now_ms, now_ms)
        if self._driver:
            self._driver.advance(self.now_ms)
        else:
            self._timers.fire(self.now_ms)
        self._sweeper.note(0, self.now_ms)
        return self._take_outputs()

    def demands(self, stream: str) -> Demands:
        """An event of this input that fails one of these need not be fed: it only has to be counted, by `skip`."""
        if stream not in self._demands:
            self._demands[stream] = self._program.demands(stream)
        return self._demands[stream]

    def skip(self, stream: str, count: int, last_ms: int) -> None:
        """Count events that were not fed. No timer may still be due by the time of the last."""
        self._program.arrived[stream] += count
        self.now_ms = max(self.now_ms, last_ms)

    def take_faults(self) -> list[Fault]:
        """What has gone wrong since the last call without stopping the app, and went to no fault stream."""
        faults = [Fault(fault) if isinstance(fault, str) else fault for fault in self._program.faults]
        self._program.faults.clear()
        return faults

    def table(self, name: str) -> Rows:
        return self._program.tables.rows[name]

    def excuse(self, start_ms: int, end_ms: int, grace_ms: int) -> None:
        """Nothing could be heard in this period. Rules about silence do not count it, and then give some grace."""
        if self._driver:
            self._driver.excuse(start_ms, end_ms, grace_ms)
            return
        self._timers.grace_ms = max(self._timers.grace_ms, end_ms + grace_ms)
        for instances in self._queries:
            if instances.on_outage:
                for state in instances.states.values():
                    instances.on_outage(state, start_ms, end_ms)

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
        held = self._driver.held() if self._driver else self._sweeper.held
        return held + sum(map(len, self._program.keys.values())) + self.resends.sweep(self.now_ms)

    def report(self, fresh: bool = False) -> list[QueryReport]:
        """Each query's counts. For a large state, what is held and waiting may be an earlier count, unless `fresh`."""
        if fresh or self._reporter.wants_census(self.now_ms):
            if self._driver:
                self._driver.held()  # it sweeps each key by its own clock, and the census then only counts
            self._reporter.take_census(self.now_ms, -NEVER_MS if self._driver else self.now_ms)
        return self._reporter.report()

    def charge(self, seconds: float) -> None:
        """The caller has measured this much time in the app."""
        self._reporter.seconds += seconds

    def sample(self, frame: FrameType | None) -> None:
        """A profiling timer has interrupted the app in this frame. Samples split the time among the queries."""
        self._reporter.samples[self._program.code.owner_of(frame)] += 1

    @without_collection()
    def snapshot(self) -> Snapshot:
        """The whole state as plain data, in terms of the plan and not of the generated code."""
        self.held()
        events = EventWriter(self.app.inputs)
        timers = [timer for domain in self._driver.domains for timer in domain.timers] if self._driver else None
        return {
            "format": FORMAT_VERSION,
            "now_ms": self.now_ms,
            "grace_ms": self._timers.grace_ms,
            "seed": self._seed,
            "uuids": self._uuids,
            "timers": self._timers.pending if timers is None else [timer for timer in timers if timer[0] < NEVER_MS],
            "counts": self._reporter.dump(),
            "resends": self.resends.dump(),
            "partitions": [[number, list(keys)] for number, keys in self._program.keys.items()],
            "queries": [
                [[key, each.dump(state, events)] for key, state in each.states.items()] for each in self._queries
            ],
            "event_time": self._driver and saving.dump(self._driver, events),
            "raw_events": events.raw,
            "derived_events": events.derived,
        }

    @classmethod
    def restore(cls, app: App, snapshot: Snapshot) -> Self:
        if snapshot["format"] > FORMAT_VERSION:
            found = f"the snapshot has format {snapshot['format']} and this release reads up to {FORMAT_VERSION}"
            raise SnapshotError(f"{found}; upgrade cepaas")
        if len(snapshot["queries"]) != len(app.queries):
            raise SnapshotError("the snapshot is of another app")
        runtime = cls(app, snapshot["now_ms"], snapshot["seed"])
        runtime._load(snapshot, app, {number: number for number in range(len(app.queries))})
        return runtime

    def upgraded(self, app: App, start_ms: int, seed: str = "") -> Self:
        """A runtime for another version of the app, in which the queries that did not change carry on."""
        runtime = type(self)(app, start_ms, seed)
        runtime._load(self.snapshot(), self.app, carried := changes.unchanged(self.app, app))
        runtime._reporter.carry_time(self._reporter, carried)
        return runtime

    def without(self, erased: Callable[[Event], bool], blank: Callable[[Event], Event]) -> Self:
        """A runtime that has forgotten some raw events, as far as it can without changing results for the rest.

        An instance or a partial match that holds only such events is dropped. Elsewhere `blank` stands in for them.
        """

        def only_erased(events: list[Event]) -> bool:
            (held := EventWriter(self.app.inputs)).many(events)
            return bool(held.raw) and all(map(erased, held.raw))

        if not self._driver and not any(map(erased, self.snapshot()["raw_events"])):
            return self
        dropped = set()
        for instances in self._queries:
            for key, state in instances.states.items():
                instances.dump(state, held := EventWriter(self.app.inputs))
                if held.raw and all(map(erased, held.raw)):
                    dropped.add((instances.number, key))
                elif isinstance(matches := instances.parts.get("pattern"), Matches):
                    matches.cancel(state, only_erased)
        snapshot = self.snapshot()
        snapshot["queries"] = [
            [saved for saved in instances if (number, saved[0]) not in dropped]
            for number, instances in enumerate(snapshot["queries"])
        ]
        snapshot["timers"] = [timer for timer in snapshot["timers"] if (timer[1], timer[3]) not in dropped]
        gone = {key for _, key in dropped} - {saved[0] for instances in snapshot["queries"] for saved in instances}
        for _, keys in snapshot["partitions"]:
            keys[:] = [key for key in keys if key not in gone]
        if self._driver:
            saving.erase(snapshot, erased, {saved[0] for instances in snapshot["queries"] for saved in instances})
        snapshot["raw_events"] = [blank(event) if erased(event) else event for event in snapshot["raw_events"]]
        return self.restore(self.app, snapshot)

    @without_collection()
    def _load(self, snapshot: Snapshot, old: App, carried: Mapping[int, int]) -> None:
        """`carried` gives, for each query that has state to take over, its number in the old app."""
        app, old_keys = self.app, dict(snapshot["partitions"])
        readable = {name for name, stream in app.inputs.items() if old.inputs.get(name) == stream}
        events = EventReader(snapshot["raw_events"], snapshot["derived_events"], readable)
        self._uuids, self._timers.grace_ms = snapshot["uuids"], snapshot["grace_ms"]
        self._reporter.load(snapshot["counts"], carried)
        for number, old_number in carried.items():
            for key, saved in snapshot["queries"][old_number]:
                self._queries[number].load(key, saved, events, self.now_ms)
            partition, old_partition = app.queries[number].partition, old.queries[old_number].partition
            if partition and old_partition and partition.number in self._program.keys:
                self._program.keys[partition.number].update(dict.fromkeys(old_keys.pop(old_partition.number, ())))
        if clocks := snapshot.get("event_time"):
            saving.load(clocks, self._driver, self._program, events, saving.successors(old, app, carried), carried)
        self._program.start(self.now_ms)

        numbers = {old_number: number for number, old_number in carried.items()}
        for due_ms, old_number, timer, key in snapshot["timers"]:
            if old_number in numbers:
                self._timers.schedule(due_ms, numbers[old_number], timer, key)
        same = {name for name in app.unique.keys() & old.unique.keys() if app.unique[name].of == old.unique[name].of}
        self.resends.load([saved for saved in snapshot["resends"] if saved[0] in same], self.now_ms)
        self._sweeper.note(1, self.now_ms)

    def _take_outputs(self) -> list[Event]:
        outputs = self._outputs.copy()
        self._outputs.clear()
        return outputs

    def _on_timer(self, due_ms: int, query: int, timer: int, key: Any) -> None:
        instances = self._queries[query]
        if (state := instances.find(key)) is not None:
            self._namespace[instances.on_timer[timer]](state, due_ms, key)

    def _uuid(self) -> str:
        self._uuids += 1
        digest = hashlib.blake2b(f"{self._seed}/{self._uuids}".encode(), digest_size=16).digest()
        return str(uuid.UUID(bytes=digest, version=4))
