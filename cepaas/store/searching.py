"""A search inside a column of bytes, which each database spells its own way."""

import zlib
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Integer, LargeBinary, SQLColumnExpression, literal
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


def holds(column: SQLColumnExpression[bytes | None], part: bytes) -> ColumnElement[bool]:
    return _Position(column, literal(part, LargeBinary)) > 0


def checksums(names: Iterable[str]) -> bytes:
    """Short enough to search in place of the rows. It `holds` the checksum of each of these names, and few others."""
    return b"".join([zlib.crc32(name.encode()).to_bytes(4) for name in names])


class _Position(FunctionElement[int]):
    type = Integer()
    inherit_cache = True


@compiles(_Position)
def _in_sqlite(element: _Position, compiler: SQLCompiler, **options: Any) -> str:
    return f"instr({compiler.process(element.clauses, **options)})"


@compiles(_Position, "postgresql")
def _in_postgresql(element: _Position, compiler: SQLCompiler, **options: Any) -> str:
    whole, part = (compiler.process(clause, **options) for clause in element.clauses)
    return f"position({part} in {whole})"
