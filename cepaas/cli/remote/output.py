"""Answers as tables or as JSON. Users wrote much of them, so nothing in them may steer the terminal."""

import json
import re
from collections.abc import Iterable
from typing import Any

import typer
from rich.cells import cell_len

_HARMLESS = "\u00a0\u3000\u200c\u200d"  # spaces and joiners that ordinary writing needs
_FRACTION_OF_A_TIME = re.compile(r"(?<=^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)\.\d+(?=Z$)")


def plain(text: str) -> str:
    """Control characters, and those that reorder or hide text, are spelt out."""
    return "".join(char if char.isprintable() or char in _HARMLESS else ascii(char)[1:-1] for char in text)


def say(message: str) -> None:
    """On standard error, which leaves standard output to what a script may want."""
    typer.echo(plain(message), err=True)


def show(item: dict[str, Any], as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(item, indent=2))
    else:
        _align(list(_fields(item)))


def show_all(items: Iterable[dict[str, Any]], as_json: bool, *columns: str) -> None:
    """Nothing is printed until the last page has come, so that a part is never taken for the whole."""
    if as_json:
        lines = ",\n".join(f"  {json.dumps(item)}" for item in items)
        typer.echo(f"[\n{lines}\n]" if lines else "[]")
    elif rows := [[_cell(item[column]) for column in columns] for item in items]:
        _align([[column.upper() for column in columns], *rows])
    else:
        say("There are none.")


def _fields(item: dict[str, Any], prefix: str = "") -> Iterable[list[str]]:
    for name, value in item.items():
        if isinstance(value, dict) and value:
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield [plain(prefix + name), _cell(value)]


def _cell(value: Any) -> str:
    if value is None or value in ("", [], {}):
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if isinstance(value, str):
        return plain(_FRACTION_OF_A_TIME.sub("", value))
    return plain(json.dumps(value, ensure_ascii=False))


def _align(rows: list[list[str]]) -> None:
    """No cell is cut or wrapped: it may be a token to copy, or a line to grep."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for *cells, last in rows:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=False))
        typer.echo("  ".join([*padded, last]))
