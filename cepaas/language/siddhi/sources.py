"""`from …`: one stream, a join or a pattern."""

from dataclasses import dataclass

from cepaas.language.expressions import InTable
from cepaas.language.plan import Join, JoinSide, Partition, Scan, Source
from cepaas.language.schema import Schema
from cepaas.language.siddhi import windows
from cepaas.language.siddhi.catalog import Catalog, name_in_plan
from cepaas.language.siddhi.patterns import PatternBuilder
from cepaas.language.siddhi.scopes import Label, PatternScope, StreamScope, written_name
from cepaas.language.siddhi.syntax import Node
from cepaas.language.siddhi.values import Translator, qualified_name
from cepaas.language.windows import DelayWindow


@dataclass(frozen=True, slots=True)
class Sources:
    catalog: Catalog
    partition: Partition | None

    def source(self, node: Node) -> tuple[Source, StreamScope | PatternScope]:
        if join := node.find("join"):
            return self._join(join)
        if plain := _plain_stream(node):
            scan = self._scan(plain)
            return scan, StreamScope(scan.stream)
        return PatternBuilder(self._step_stream, self.catalog.tables).build(node)

    def _stream(self, node: Node) -> Schema:
        if processor := node.find("processor"):
            raise processor.at.unsupported(f"the stream function #{qualified_name(processor['call'])}()")
        return self.catalog.stream(node, name_in_plan(node["stream_name"], self.partition))

    def _step_stream(self, node: Node) -> Schema:
        stream = self._stream(node)
        if stream.name in self.catalog.windows:
            raise node.at.unsupported("a named window as a step", "insert its events into a stream, and read that")
        return stream

    def _scan(self, node: Node) -> Scan:
        """A named window is written into each query that reads it, as if that query had the window itself."""
        stream = self._stream(node)
        translator = Translator(StreamScope(stream), self.catalog.tables)
        handlers = node.all("filter", "window")
        found = [position for position, handler in enumerate(handlers) if handler.kind == "window"]
        named = self.catalog.windows.get(stream.name)
        if len(found) > (0 if named else 1):
            raise handlers[found[-1]].at.error("invalid", "a stream takes one window; chain two queries instead")
        if named and self.partition:
            raise node.at.unsupported("a named window inside a partition", "window the stream in the query itself")
        if named:
            scan = Scan(stream, None, named.window, translator.filters(handlers), named.passes)
        elif found:
            before, window, after = handlers[: found[0]], handlers[found[0]], handlers[found[0] + 1 :]
            scan = Scan(
                stream, translator.filters(before), windows.window(window, translator), translator.filters(after)
            )
        else:
            return Scan(stream, translator.filters(handlers))
        if scan.window_condition and any(isinstance(part, InTable) for part in scan.window_condition.walk()):
            raise node.at.unsupported('"in" after a window', "a row could enter and never leave, so filter before it")
        return scan

    def _join(self, node: Node) -> tuple[Join, PatternScope]:
        if per := node.find("join_period"):
            raise per.at.unsupported('"within … per", which belongs to named aggregations,')
        sides = node.all("side")
        one_way = [side for side in sides if side.find("UNIDIRECTIONAL")]
        if len(one_way) > 1:
            raise one_way[1].at.error("invalid", 'only one side of a join can be "unidirectional"')
        kind = node["join_kind"]
        outer = [bool(kind.find("OUTER")) and not kind.find(other) for other in ("RIGHT", "LEFT")]
        left, right = (
            self._side(side["stream"], keeps, triggers=not one_way or side is one_way[0])
            for side, keeps in zip(sides, outer, strict=True)
        )
        if not (left.triggers or right.triggers):
            raise node.at.error("invalid", "nothing would start this join; one side must be a stream that may")

        labels = []
        for side, planned in zip(sides, (left, right), strict=True):
            alias = side.find("NAME")
            labels.append(Label(alias.text if alias else written_name(planned.schema), planned.schema, counted=False))
        if labels[0].name == labels[1].name:
            raise sides[1].at.error("invalid", f'both sides are called "{labels[0].name}"; rename one with "as"')
        scope = PatternScope(labels, what="join")
        on = node.find("on")
        condition = Translator(scope, self.catalog.tables).condition(on.children[0], '"on"') if on else None
        return Join((left, right), condition), scope

    def _side(self, node: Node, outer: bool, triggers: bool) -> JoinSide:
        table = self.catalog.tables.get(name_in_plan(node["stream_name"], self.partition))
        if table is None:
            scan = self._scan(node)
            if isinstance(scan.window, DelayWindow):
                raise node.at.unsupported("a delay window in a join", "delay into a stream, and join that")
            return JoinSide(scan, outer, triggers)
        if handler := node.find("filter", "window", "processor"):
            raise handler.at.error("invalid", 'a table takes no filter or window; put the condition after "on"')
        return JoinSide(table, outer, triggers=False)


def _plain_stream(source: Node) -> Node | None:
    """The stream, where the source is one with no trace of a pattern."""
    node = source
    for kind in ("chain", "step", "capture", "stream"):
        if [child.kind for child in node.children] != [kind]:
            return None
        node = node.children[0]
    return node
