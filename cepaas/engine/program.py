"""Wires an app's queries together into one module of generated code.

The module's `feed` loops over a batch, with the queries on raw streams inlined. Every other stream that is read is a
function, which the queries that insert into it call at once: delivery is depth first, in the order of the text.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from cepaas.engine import windows
from cepaas.engine.code import Code
from cepaas.engine.events import STREAM, TS
from cepaas.engine.patterns import PatternGenerator
from cepaas.engine.selection import Outlet, Selector
from cepaas.engine.state import Arrival, Instances
from cepaas.engine.timers import Timers
from cepaas.language import graph
from cepaas.language.plan import App, Partition, Query, Scan, is_inner

_INLINED_STREAMS_MAX = 8  # past this, a dictionary of functions beats a chain of comparisons


@dataclass(frozen=True, slots=True)
class _Reader:
    query: Query
    receive: Callable[[Arrival], None]


class Program:
    """The generated module, less `outputs` and `next_uuid`, which a `Runtime` adds to it."""

    def __init__(self, app: App, timers: Timers) -> None:
        self.code = code = Code()
        code.namespace.update(
            timers=timers.heap, fire=timers.fire, schedule=timers.schedule, precedes_timers_of=timers.precedes_timers_of
        )
        self._timers = timers
        self.instances: list[Instances] = []
        self.keys: dict[int, dict[object, None]] = {}  # those seen, of each partition that needs to know
        self._app = app
        self._key_sets: dict[int, str] = {}
        self._readers: dict[str, list[_Reader]] = {name: [] for name in app.streams}
        self._chunked: set[str] = set()  # the streams on which events can come several at a time
        self._held_back: set[str] = set()  # those whose events can carry an earlier time than the clock's
        for name, writers in graph.writers(app).items():
            self._classify(name, writers)

        read = dict.fromkeys(stream.name for query in app.queries for stream in query.source.streams)
        inlined = [name for name in read if name in app.inputs]
        if len(inlined) > _INLINED_STREAMS_MAX:
            inlined = []
        self._functions = {name: f"deliver{number}" for number, name in enumerate(read) if name not in inlined}

        for number, query in enumerate(app.queries):
            self._add_query(number, query)
        self._write_streams()
        self._write_feed(inlined)
        code.run()

    def start(self, now_ms: int) -> None:
        """Create the instances that must exist before any event reaches them, and do not yet."""
        for query, instances in zip(self._app.queries, self.instances, strict=True):
            keys = [None] if query.partition is None else self.keys[query.partition.number] if instances.eager else []
            for key in keys:
                if instances.stateful and key not in instances.states:
                    instances.create(key, now_ms)

    def _classify(self, name: str, writers: list[Query]) -> None:
        for query in writers:
            if self._collects(query):
                self._chunked.add(name)
            if not self._punctual(query) or (
                isinstance(query.source, Scan) and windows.holds_back(query.source, query.inserts)
            ):
                self._held_back.add(name)

    def _collects(self, query: Query) -> bool:
        source = query.source
        return isinstance(source, Scan) and (
            source.stream.name in self._chunked or windows.releases_several(source, query.inserts)
        )

    def _punctual(self, query: Query) -> bool:
        return not any(stream.name in self._held_back for stream in query.source.streams)

    def _add_query(self, number: int, query: Query) -> None:
        code, source, output = self.code, query.source, query.output.name
        code.reuse_variables()
        instances = Instances(code, self._timers, number, query.partition is not None)
        outlet = Outlet(self._collects(query), partial(self._send_one, output), partial(self._send_many, output))
        if isinstance(source, Scan):
            raw, sliding = source.stream.name in self._app.inputs, windows.slides(source, query.inserts)
            selector = Selector(code, query, instances, outlet, raw, sliding)
            receive = windows.generator_for(code, source, instances, selector).receive
        else:
            selector = Selector(code, query, instances, outlet, raw=False, sliding=False)
            punctual = self._punctual(query)
            generator = PatternGenerator(code, source, query.selection, instances, selector, self._app.inputs, punctual)
            generator.write_upkeep()
            receive = generator.receive
        instances.finish()
        self.instances.append(instances)

        for stream in source.streams:
            self._readers[stream.name].append(_Reader(query, receive))
            partition = query.partition
            needs_keys = partition and (instances.eager or partition.reaches_every_key(stream.name))
            if partition and needs_keys and partition.number not in self.keys:
                self._key_sets[partition.number] = code.bind(self.keys.setdefault(partition.number, {}), "keys")

    # Out of a query

    def _send_one(self, stream: str, event: str, now: str) -> None:
        if not is_inner(stream):
            self.code.line(f"outputs.append({event})")
        self._call(stream, f"({event},)" if stream in self._chunked else event, now)

    def _send_many(self, stream: str, events: str, now: str) -> None:
        if not is_inner(stream):
            self.code.line(f"outputs.extend({events})")
        self._call(stream, events, now)

    def _call(self, stream: str, argument: str, now: str) -> None:
        if stream in self._functions:
            self.code.line(f"{self._functions[stream]}({argument}, {now}{', key' if is_inner(stream) else ''})")

    # Into the queries

    def _write_streams(self) -> None:
        for stream, name in self._functions.items():
            chunked = stream in self._chunked
            parameters = ["rows" if chunked else "e", "now", *(["key"] if is_inner(stream) else [])]
            with self.code.function(name, *parameters, exactly=True):
                self._deliver(Arrival(self.code, stream, "now", chunked))

    def _write_feed(self, inlined: list[str]) -> None:
        code, now = self.code, f"e[{TS}]"
        called = {stream: name for stream, name in self._functions.items() if stream in self._app.inputs}
        with code.function("feed", "events", exactly=True), code.block("for e in events"):
            if any(instances.on_timer for instances in self.instances):
                with code.when(f"{now} >= timers[0][0]"):
                    code.line(f"fire({now})")
            if called:
                code.line(f"raw_streams[e[{STREAM}]](e, {now})")
            tests = [f"e[{STREAM}] == {code.constant(stream)}" for stream in inlined]
            for stream, branch in zip(inlined, code.branches(tests), strict=True):
                with branch:
                    self._deliver(Arrival(code, stream, now, chunked=False))
        if called:
            entries = ", ".join(f"{code.constant(stream)}: {name}" for stream, name in called.items())
            code.top_level(f"raw_streams = {{{entries}}}")

    def _deliver(self, arrival: Arrival) -> None:
        def partition_number(reader: _Reader) -> int | None:
            return reader.query.partition.number if reader.query.partition else None

        for _, run in groupby(self._readers[arrival.stream], partition_number):
            readers = list(run)
            with self._route(arrival, readers[0].query.partition) as routed:
                for reader in readers:
                    self.code.reuse_variables()
                    reader.receive(routed)

    @contextmanager
    def _route(self, arrival: Arrival, partition: Partition | None) -> Iterator[Arrival]:
        """A block that runs for each instance of the partition that the arrival reaches."""
        code = self.code
        if partition is None or is_inner(arrival.stream):
            yield arrival
            return
        key, key_set = dict(partition.keys).get(arrival.stream), self._key_sets.get(partition.number)
        if key is None:
            with code.block(f"for key in list({key_set})"):
                yield arrival
        elif arrival.chunked:  # neighbours with one key stay one chunk
            with code.function("key_of", "now", "e") as key_of:
                code.line(f"return {arrival.values.value(key)}")
            code.line("arrived = rows")
            runs = f"{code.helper(groupby)}(arrived, {code.helper(partial)}({key_of}, now))"
            with code.block(f"for key, rows in {runs}"), code.when("key is not None"):
                code.line("rows = list(rows)")
                self._note_key(partition, arrival.now)
                yield arrival
            code.line("rows = arrived")
        elif key_set:
            with code.when(f"(key := {arrival.values.value(key)}) is not None"):
                self._note_key(partition, arrival.now)
                yield arrival
        else:
            yield replace(arrival, key=key)

    def _note_key(self, partition: Partition, now: str) -> None:
        if key_set := self._key_sets.get(partition.number):
            with self.code.when(f"key not in {key_set}"):
                self.code.line(f"{key_set}[key] = None")
                for query, instances in zip(self._app.queries, self.instances, strict=True):
                    if query.partition is partition and instances.eager:
                        instances.fetch(now)
