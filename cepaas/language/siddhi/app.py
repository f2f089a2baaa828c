"""A whole app: its streams, partitions and queries."""

from functools import partial

from cepaas.language import limits
from cepaas.language.errors import Advice, suggest
from cepaas.language.expressions import Expression
from cepaas.language.functions import as_key, type_named
from cepaas.language.operators import converted
from cepaas.language.plan import App, Partition, Query, Rows, Scan, Source, is_inner
from cepaas.language.schema import Attribute, Schema, Type
from cepaas.language.siddhi import annotations, selections, syntax, windows
from cepaas.language.siddhi.patterns import PatternBuilder
from cepaas.language.siddhi.scopes import PatternScope, StreamScope, written_name
from cepaas.language.siddhi.syntax import Node
from cepaas.language.siddhi.values import Translator, qualified_name

_UNSUPPORTED = {
    "table": '"define table"',
    "named_window": '"define window"',
    "trigger": '"define trigger"',
    "function": '"define function"',
    "aggregation": '"define aggregation"',
    "range_key": "a partition by range",
    "join": '"join"',
    "rate": 'an output rate ("output … every")',
    "delete": '"delete"',
    "update": '"update"',
    "return": '"return"',
}


def translate(source: str) -> App:
    return _AppBuilder().build(syntax.read(source))


def _refuse_unsupported(node: Node) -> None:
    if part := node.find(*_UNSUPPORTED):
        raise (part.find("join_kind") or part).at.unsupported(_UNSUPPORTED[part.kind])


class _AppBuilder:
    """Definitions count wherever they stand. A stream that is only inserted into exists from that query on."""

    def __init__(self) -> None:
        self._streams: dict[str, Schema] = {}
        self._queries: list[Query] = []
        self._warnings: list[Advice] = []

    def build(self, tree: Node) -> App:
        for statement in tree.children:
            _refuse_unsupported(statement)
            self._warnings += annotations.review(statement)
        for definition in tree.all("stream_definition"):
            self._define(definition)
        for statement in tree.all("query", "partition"):
            if statement.kind == "query":
                self._add_query(statement, None)
            else:
                self._add_partition(statement)

        written = {query.output.name: query.output for query in self._queries}
        read = {stream.name for query in self._queries for stream in query.source.streams} - set(written)
        exports, unique = {}, {}
        for definition in tree.all("stream_definition"):
            stream = self._streams[definition["NAME"].text]
            if annotation := annotations.find(definition, "export"):
                if stream.name not in written:
                    raise annotation.at.error(
                        "invalid", f'no query inserts into "{stream.name}"; to read it, drop @export'
                    )
                exports[stream.name] = stream
            if annotation := annotations.find(definition, "unique"):
                if stream.name in written:
                    raise annotation.at.error(
                        "invalid", f'"{stream.name}" takes no readings; put @unique on a raw stream'
                    )
                unique[stream.name] = annotations.unique(annotation, stream)
        return App(
            exports=exports,
            unique=unique,
            streams=self._streams,
            inputs={name: stream for name, stream in self._streams.items() if name in read},
            outputs={name: stream for name, stream in written.items() if not is_inner(name)},
            queries=tuple(self._queries),
            warnings=tuple(self._warnings),
        )

    def _define(self, definition: Node) -> None:
        attributes = []
        for node in definition["attributes"].children:
            name, kind = node.children
            attributes.append((name.at, Attribute(name.text, type_named(kind.at, kind.text))))
        name = definition["NAME"]
        stream = selections.schema(name.text, attributes)
        if self._streams.setdefault(name.text, stream) != stream:
            raise name.at.error("invalid", f'stream "{name.text}" is defined twice, differently; remove one definition')

    def _add_partition(self, node: Node) -> None:
        keys: dict[str, Expression] = {}
        for key in node.all("value_key"):
            value, name = key.children
            stream = self._known(name, name.text)
            if stream.name in keys:
                raise name.at.error("invalid", f'the partition already has a key for "{name.text}"; keep one')
            keys[stream.name] = as_key(Translator(StreamScope(stream)).value(value))
        if len({key.type for key in keys.values()}) > 1:  # the number 7 and the text '7' are then one key
            keys = {name: converted(key, Type.STRING) for name, key in keys.items()}
        partition = Partition(tuple(keys.items()), number=len(self._queries))
        for query in node.all("query"):
            _refuse_unsupported(query)
            self._warnings += annotations.review(query)
            self._add_query(query, partition)

    def _add_query(self, node: Node, partition: Partition | None) -> None:
        at = node["from"].at
        if len(self._queries) == limits.QUERIES_MAX:
            raise at.error("limit", f"an app may have at most {limits.QUERIES_MAX:,} queries; split it")
        source, scope = self._source(node["from"], partition)
        insert = node["insert"]
        selection, output = selections.selection(node, scope, self._name(insert["stream_name"], partition))
        if (defined := self._streams.setdefault(output.name, output)) != output:
            found = f'"{written_name(output)}" has ({_listed(defined)}) but the query selects ({_listed(output)})'
            raise insert["stream_name"].at.error("type", f"{found}; make names, types and order agree")
        rows = insert.find("rows")
        inserts = Rows[rows.children[0].kind] if rows and rows.children else Rows.CURRENT
        name = annotations.query_name(node) or f"query{len(self._queries) + 1}"
        self._queries.append(Query(source, selection, output, inserts, partition, name, at))

    def _source(self, node: Node, partition: Partition | None) -> tuple[Source, StreamScope | PatternScope]:
        _refuse_unsupported(node)
        plain = _plain_stream(node)
        if plain is None:
            return PatternBuilder(partial(self._read, partition=partition)).build(node)

        scope = StreamScope(self._read(plain, partition))
        translator = Translator(scope)
        handlers = plain.all("filter", "window")
        found = [position for position, handler in enumerate(handlers) if handler.kind == "window"]
        if not found:
            return Scan(scope.stream, translator.filters(handlers)), scope
        if len(found) > 1:
            raise handlers[found[1]].at.error("invalid", "a stream takes one window; chain two queries instead")
        before, window, after = handlers[: found[0]], handlers[found[0]], handlers[found[0] + 1 :]
        windowed = windows.window(window, translator)
        return Scan(scope.stream, translator.filters(before), windowed, translator.filters(after)), scope

    def _read(self, stream: Node, partition: Partition | None) -> Schema:
        if processor := stream.find("processor"):
            raise processor.at.unsupported(f"the stream function #{qualified_name(processor['call'])}()")
        return self._known(stream, self._name(stream["stream_name"], partition))

    def _known(self, node: Node, name: str) -> Schema:
        if name in self._streams:
            return self._streams[name]
        shown, known = name.partition("/")[0], [other.partition("/")[0] for other in self._streams]
        hint = suggest(shown, known) if known and shown not in known else f"define it: define stream {shown} (…);"
        raise node.at.error("unknown-name", f'no stream "{shown}" is defined or inserted into before this; {hint}')

    @staticmethod
    def _name(node: Node, partition: Partition | None) -> str:
        name = node["NAME"].text
        if node.find("BANG"):
            raise node.at.unsupported(f'the fault stream "!{name}"')
        if not node.find("HASH"):
            return name
        if partition is None:
            raise node.at.error("invalid", f'the inner stream "#{name}" exists only in a partition; drop the "#"')
        return f"#{name}/{partition.number}"


def _plain_stream(source: Node) -> Node | None:
    """The stream, where the source is one with no trace of a pattern."""
    node = source
    for kind in ("chain", "step", "capture", "stream"):
        if [child.kind for child in node.children] != [kind]:
            return None
        node = node.children[0]
    return node


def _listed(stream: Schema) -> str:
    return ", ".join(f"{name} {kind}" for name, kind in stream.attributes)
