"""Finding a column by its name, and reading a date out of one or more columns."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from bestbefore.core import declaration as valid
from bestbefore.errors import ConfigError
from bestbefore.sources.values import as_integer, cell

ColumnName = str | int
Row = list[str]

_SERIAL = re.compile(r"[2-6]\d{4}(\.\d+)?")  # a spreadsheet's count of days, 1954 to 2091
_NUMBERED = {"Q": re.compile(r"quarter|qtr|^q$", re.I), "W": re.compile(r"week", re.I)}


def match_key(text: str) -> str:
    """Return a heading or label without case, accents, spaces and underscores, to compare it."""
    plain = unicodedata.normalize("NFKD", text).casefold()
    return re.sub(r"[\s_\u0300-\u036f\ufeff\u200b]", "", plain)


def column(value: object) -> ColumnName:
    """Return a setting's checked column: a heading, or a position from 1."""
    if type(value) is int and value < 1:
        raise ConfigError("positions count from 1")
    return value if type(value) is int else valid.text(value)


def columns(value: object) -> list[ColumnName]:
    return [column(one) for one in value] if isinstance(value, list) else [column(value)]


def position_of(name: ColumnName, headings: Sequence[str]) -> int | None:
    """Return a column's index from 0, or None.

    A text is a heading if there is such a heading, and otherwise perhaps a position: `2`, `#2`.
    """
    if isinstance(name, int):
        return name - 1
    for same in (str, match_key):
        if same(name) in (keys := [same(heading) for heading in headings]):
            return keys.index(same(name))
    return int(found[1]) - 1 if (found := re.fullmatch(r"#?([1-9]\d{0,2})", name)) else None


@dataclass
class DateColumns:
    """One or more columns that make a date together."""

    positions: list[int]
    headings: Sequence[str] = ()
    _above: str = ""  # a year is often written only beside its first month

    def text(self, row: Row) -> str:
        """Return a row's date as one text, such as `2024-Q3`. Give it the rows in order."""
        if len(self.positions) == 1:
            text = as_integer(cell(row, self.positions[0]))
            if len(text) < 20 and _SERIAL.fullmatch(text):
                moment = datetime(1899, 12, 30) + timedelta(seconds=round(float(text) * 86_400))
                return moment.isoformat().removesuffix("T00:00:00")
            return text
        pieces = [as_integer(cell(row, position)) for position in self.positions]
        if not all(pieces[1:]):
            return ""
        pieces[0] = self._above = pieces[0] or self._above
        if not all(piece.isdecimal() for piece in pieces):
            return " ".join(pieces)
        heading = cell(list(self.headings), self.positions[1])
        mark = next((mark for mark, words in _NUMBERED.items() if words.search(heading)), "")
        return f"{pieces[0]}-{mark}{'-'.join(pieces[1:])}"
