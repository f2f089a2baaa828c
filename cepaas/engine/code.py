"""Writes Python source.

Nothing that a user wrote is ever pasted into it. Names have become numbers by now, and text goes through `bind`,
which puts the value in the namespace and returns a name of our own for it.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import FrameType
from typing import Any

from cepaas.language import QueryError

CHARACTERS_MAX = 2_000_000


class Code:
    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {}
        self._functions: list[list[str]] = []
        self._lines: list[str] = []
        self._owner: int | None = None
        self._owners: list[int | None] = []  # the query that each line works for
        self._owners_by_function: dict[str, list[int | None]] = {}
        self._depth = self._characters = 0
        self._variables = 0
        self._texts: dict[str, str] = {}
        self._function_tables: list[dict[Any, Any]] = []
        self._lifted: tuple[str, list[object]] | None = None  # in a piece: its tuple's name, and its values
        self.in_table: Callable[..., str] | None = None  # writes the test for `in`, where the app has tables

    @property
    def source(self) -> str:
        return "\n\n".join("\n".join(lines) for lines in self._functions) + "\n"

    def run(self) -> None:
        for lines in self._functions:  # one at a time: the compiler needs a hundred times the text's size in memory
            exec(compile("\n".join(lines), "<cepaas app>", "exec"), self.namespace)
        for table in self._function_tables:
            table.update({key: self.namespace[name] for key, name in table.items()})

    @contextmanager
    def owned_by(self, query: int | None) -> Iterator[None]:
        outer, self._owner = self._owner, query
        yield
        self._owner = outer

    def owner_of(self, frame: FrameType | None) -> int | None:
        """The query that a running frame works for, if any one does."""
        while frame is not None:
            if frame.f_globals is self.namespace and (owners := self._owners_by_function.get(frame.f_code.co_name)):
                return owners[(frame.f_lineno or 1) - 1]
            frame = frame.f_back
        return None

    # Names

    def bind(self, value: object, hint: str = "constant") -> str:
        if self._lifted:
            name, values = self._lifted
            values.append(value)
            return f"{name}[{len(values)}]"
        name = f"{hint}_{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def bind_functions(self, table: dict[Any, str]) -> str:
        """Bind a dictionary of generated functions, by their names: they exist only once the code has run."""
        self._function_tables.append(table)
        return self.bind(table, "functions")

    def helper(self, function: Callable[..., Any]) -> str:
        """The name by which generated code calls one of our own functions."""
        name: str = function.__name__
        bound = self.namespace.setdefault(name, function)
        assert bound is function, name
        return name

    def constant(self, value: object) -> str:
        if self._lifted:
            return self.bind(value)
        if value is None or type(value) in (bool, int) or (type(value) is float and math.isfinite(value)):
            return repr(value)
        if type(value) is not str:
            return self.bind(value)
        if value not in self._texts:
            self._texts[value] = self.bind(value, "text")
        return self._texts[value]

    def variable(self) -> str:
        self._variables += 1
        return f"v{self._variables}"

    def reuse_variables(self) -> None:
        """Call where no variable is live, so that a function with many queries still has few locals."""
        self._variables = 0

    # Statements

    def line(self, *statements: str) -> None:
        self._lines += ("    " * self._depth + statement for statement in statements)
        self._owners += [self._owner] * len(statements)
        self._characters += sum(map(len, statements))
        if self._characters > CHARACTERS_MAX:
            message = f"the app compiles to more than {CHARACTERS_MAX:,} characters of code; split it"
            raise QueryError(message, code="limit")

    def assign(self, value: str) -> str:
        name = self.variable()
        self.line(f"{name} = {value}")
        return name

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(header + ":")
        self._depth += 1
        start = len(self._lines)
        yield
        if len(self._lines) == start:
            self.line("pass")
        self._depth -= 1

    def when(self, *conditions: str | None) -> AbstractContextManager[None]:
        """An `if` on all of the conditions, or no block at all where there are none."""
        present = [condition for condition in conditions if condition]
        return self.block("if " + " and ".join(present)) if present else nullcontext()

    def branches(self, conditions: list[str]) -> list[AbstractContextManager[None]]:
        """A block for each condition, where exactly one of them holds: so the last is never tested."""
        if len(conditions) < 2:
            return [nullcontext() for _ in conditions]
        headers = [f"if {conditions[0]}", *(f"elif {condition}" for condition in conditions[1:-1]), "else"]
        return [self.block(header) for header in headers]

    @contextmanager
    def piece(self, tuple_name: str | None) -> Iterator[tuple[list[str], list[object]]]:
        """Collect lines, to be placed later. With a name, they read their constants from that tuple, from 1 on."""
        outer = self._lines, self._owners, self._depth
        constants: list[object] = []
        self._lines, self._owners, self._depth = [], [], 0
        self._lifted = (tuple_name, constants) if tuple_name else None
        yield self._lines, constants
        self._characters -= sum(len(line.lstrip()) for line in self._lines)  # they count where they are placed
        self._lines, self._owners, self._depth = outer
        self._lifted = None

    @contextmanager
    def function(self, hint: str, *parameters: str, exactly: bool = False) -> Iterator[str]:
        """Write a top-level function, even in the middle of another. Yields its name: the hint, made unique."""
        assert not self._lifted, "the function could not see the piece's constants"
        name = hint if exactly else self.bind(None, hint)
        outer = self._lines, self._owners, self._depth, self._variables
        self._lines, self._owners, self._depth = [], [], 0
        self._owners_by_function[name] = self._owners
        self._functions.append(self._lines)
        with self.block(f"def {name}({', '.join(parameters)})"):
            yield name
        self._lines, self._owners, self._depth, self._variables = outer
