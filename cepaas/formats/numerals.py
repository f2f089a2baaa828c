"""Numbers in a table's cells, with either decimal mark and with thousands grouped."""

import re
from collections.abc import Callable, Iterable

from cepaas.formats.options import DecimalMark, RecordingError
from cepaas.formats.values import Unreadable, show


def _spelling(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other}\s'\N{{RIGHT SINGLE QUOTATION MARK}}])\d{{3}}(?:(?P=gap)\d{{3}})*"
    return re.compile(rf"[-+\N{{MINUS SIGN}}]?(?:{grouped}|\d*)(?:[{mark}]\d*)?(?<=[\d{mark}])(?:[eE][-+]?\d+)?")


_SPELLINGS = {DecimalMark.POINT: _spelling(".", ","), DecimalMark.COMMA: _spelling(",", ".")}


def _marks(cell: str) -> list[DecimalMark]:
    """The decimal marks under which this is a number."""
    if not any(map(str.isdecimal, cell)):
        return []
    return [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(cell)]


class NumberReader:
    """Rewrites one file's numbers in plain form. Only `1,234` and `1.234` are ambiguous; other cells settle them.

    `upcoming` gives the numeric cells of this row and of some that follow, and is called only when there is doubt.
    """

    def __init__(self, mark: DecimalMark | None, separator: str, upcoming: Callable[[], Iterable[str]]) -> None:
        self._mark = mark
        self._separator = separator
        self._upcoming = upcoming

    def plain(self, cell: str) -> str:
        """What is no number is returned as it is, for the attribute's type to refuse or to read as null."""
        if cell.isdecimal() or (self._mark is DecimalMark.POINT and cell.replace(".", "", 1).isdecimal()):
            return cell
        marks = _marks(cell)
        if not marks:
            return cell
        if self._mark is None and ("," in cell or "." in cell):
            self._mark = marks[0] if len(marks) == 1 else self._settle(cell)
        if self._mark is not None and self._mark not in marks:
            raise Unreadable(f"{show(cell)} is not a number with a decimal {self._mark}; is --decimal right?")
        found = _SPELLINGS[self._mark or marks[0]].fullmatch(cell)
        if found and found["gap"]:
            cell = cell.replace(found["gap"], "")
        return cell.replace(",", ".")

    def _settle(self, cell: str) -> DecimalMark:
        if "." in cell and self._separator == ",":
            return DecimalMark.POINT
        for other in self._upcoming():
            if len(marks := _marks(other)) == 1:
                return marks[0]
        # Semicolons are what spreadsheets separate with where the comma is the decimal mark.
        if "." in cell and self._separator != ";":
            return DecimalMark.POINT
        raise RecordingError(f"{show(cell)} could have a fraction or thousands; add --decimal point or --decimal comma")
