"""SiddhiQL text to a syntax tree."""

from functools import cache
from importlib.resources import files

import msgspec
from lark import Lark, Token, Tree, UnexpectedInput
from lark.lexer import PatternRE, PatternStr, TerminalDef

from cepaas.language import limits
from cepaas.language.errors import Position
from cepaas.language.siddhi import mistakes

_FLAT = ("conjunction", "disjunction")  # a list of a thousand alternatives is long, not deep
_OPENERS = {"AT_SIGN", "LESSTHAN", "DEFINE", "PARTITION", "FROM", "EVERY", "NOT", "WITHIN", "SELECT", "GROUP", "HAVING"}
_OPENERS |= {"ORDER", "OUTPUT", "INSERT", "DELETE", "UPDATE", "RETURN"}


class Node(msgspec.Struct, frozen=True, gc=False):
    """A rule of grammar.lark with its children or, where `kind` is in capitals, a token with its text."""

    kind: str
    at: Position
    text: str = ""
    children: tuple["Node", ...] = ()

    def all(self, *kinds: str) -> list["Node"]:
        return [child for child in self.children if child.kind in kinds]

    def find(self, *kinds: str) -> "Node | None":
        return next((child for child in self.children if child.kind in kinds), None)

    def __getitem__(self, kind: str) -> "Node":
        """A child that the grammar guarantees."""
        child = self.find(kind)
        assert child is not None, kind
        return child


def read(source: str, start: str = "app") -> Node:
    parser, keywords = _parser()
    try:
        tree = parser.parse(source, start=start)
    except UnexpectedInput as error:
        raise mistakes.explain(error, source, parser, keywords) from None
    return _node(tree, Position(1, 1), depth=0)


@cache
def _parser() -> tuple[Lark, dict[str, str]]:
    keywords: dict[str, str] = {}

    def as_keyword(terminal: TerminalDef) -> None:
        """A keyword is a whole word in any case. Where a name would do as well, the keyword wins."""
        if isinstance(terminal.pattern, PatternStr) and terminal.pattern.value.isalpha():
            keywords[terminal.name] = terminal.pattern.value
            terminal.pattern = PatternRE(terminal.pattern.value + r"\b", flags=("i",))
            terminal.priority = 2

    grammar = files(__package__).joinpath("grammar.lark").read_text("utf-8")
    # Lark's own tracking of positions would double the time to parse, so a rule is where its first token is.
    return Lark(
        grammar, start=["app", "duration", "lone_expression"], parser="lalr", edit_terminals=as_keyword
    ), keywords


def _node(tree: Tree[Token], around: Position, depth: int) -> Node:
    at = _start(tree) or around
    if depth > limits.NESTING_MAX:
        raise at.error("limit", f"this nests more than {limits.NESTING_MAX} deep; split it over two queries")
    children = [
        _leaf(child) if isinstance(child, Token) else _node(child, at, depth + 1)
        for child in (_flattened(tree) if tree.data in _FLAT else tree.children)
        if not isinstance(child, Token) or child.type not in _OPENERS
    ]
    return Node(str(tree.data), at, children=tuple(children))


def _start(tree: Tree[Token]) -> Position | None:
    """Without recursion, since the depth has not been checked yet."""
    unvisited = [iter(tree.children)]
    while unvisited:
        child = next(unvisited[-1], None)
        if child is None:
            unvisited.pop()
        elif isinstance(child, Token):
            return Position(child.line or 1, child.column or 1)
        else:
            unvisited.append(iter(child.children))
    return None


def _flattened(tree: Tree[Token]) -> list[Tree[Token] | Token]:
    operands: list[Tree[Token] | Token] = []
    left: Tree[Token] | Token = tree
    while isinstance(left, Tree) and left.data == tree.data:
        left, right = left.children
        operands.append(right)
    return [left, *reversed(operands)]


def _leaf(token: Token) -> Node:
    at = Position(token.line or 1, token.column or 1)
    text = str(token)
    if not text.isascii() and any("\ud800" <= character <= "\udfff" for character in text):
        raise at.error("syntax", "this text is not valid Unicode; save the app as UTF-8")
    if token.type == "STRING":
        text = text[3:-3] if text.startswith('"""') else text[1:-1]
    elif token.type in ("NAME", "NUMBER"):
        text = text.strip("`")
        if len(text) > limits.NAME_CHARACTERS_MAX:
            raise at.error("limit", f"a name or number may have at most {limits.NAME_CHARACTERS_MAX} characters")
    return Node(token.type, at, text)
