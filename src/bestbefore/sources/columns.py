"""Columns and their cells: finding one by its name, and telling a date, a figure and a gap."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from bestbefore.core import declaration as valid
from bestbefore.errors import ConfigError

ColumnName = str | int
Row = list[str]

_SERIAL = re.compile(r"[2-6]\d{4}(\.\d+)?")  # a spreadsheet's count of days, 1954 to 2091
_NEEDLESS_ZEROS = re.compile(r"^(\d+)[.,]0+$")
_NUMBERED = {"Q": re.compile(r"quarter|qtr|^q$", re.I), "W": re.compile(r"week", re.I)}
_GAP = re.compile(
    r"""[\[($€£ ]{0,2}(?:
        [.:…*_/?–—−-]+\ ?(?:\(?[a-z@]{1,4}\)?)?  # perhaps with a flag
        | n\.?[/ ]?[adv]\.?|nan|null|none|tb[acd]|x|(?<=\[)[a-z]|\#[a-z/0]+[!?]?
    )?[\])]?""",
    re.IGNORECASE | re.VERBOSE,
)
_FIGURE = re.compile(r"(?:\W|[A-Z]{1,3}\W){0,4}\d")


def is_figure(cell: str) -> bool:
    """It starts with a number, after any sign or currency."""
    return _FIGURE.match(cell) is not None


def is_gap(cell: str) -> bool:
    """Empty, or one of the marks for a missing value: `.`, `..`, `: c`, `NA`, `#N/A`."""
    return not cell[:1].isdecimal() and _GAP.fullmatch(cell) is not None


def key_of(text: str) -> str:
    """Headings and labels match whatever their case, accents, spaces and underscores."""
    plain = unicodedata.normalize("NFKD", text).casefold()
    return re.sub(r"[\s_\u0300-\u036f\ufeff\u200b]", "", plain)


def as_cell(value: object) -> str:
    """A spreadsheet's or a database's value, as a CSV would hold it."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 10**18:
        return str(int(value))
    if isinstance(value, date | datetime):
        return value.isoformat()
    return "" if value is None else str(value).strip()


def column(value: object) -> ColumnName:
    if type(value) is int and value < 1:
        raise ConfigError("positions count from 1")
    return value if type(value) is int else valid.text(value)


def columns(value: object) -> list[ColumnName]:
    return [column(one) for one in value] if isinstance(value, list) else [column(value)]


def position_of(name: ColumnName, headings: Sequence[str]) -> int | None:
    """From 0. A text is a heading if there is one such, and else perhaps a position: `2`, `#2`."""
    if isinstance(name, int):
        return name - 1
    for same in (str, key_of):
        if same(name) in (keys := [same(heading) for heading in headings]):
            return keys.index(same(name))
    return int(found[1]) - 1 if (found := re.fullmatch(r"#?([1-9]\d{0,2})", name)) else None


def cell(row: Row, position: int) -> str:
    return row[position] if position < len(row) else ""


def whole(text: str) -> str:
    """`2024.0`, which has been through a program that took it for a figure."""
    return _NEEDLESS_ZEROS.sub(r"\1", text) if len(text) < 8 else text


@dataclass
class DateColumns:
    """One or more columns that make a date together."""

    positions: list[int]
    headings: Sequence[str] = ()
    _above: str = ""  # a year is often written only beside its first month

    def text(self, row: Row) -> str:
        if len(self.positions) == 1:
            text = whole(cell(row, self.positions[0]))
            if len(text) < 20 and _SERIAL.fullmatch(text):
                moment = datetime(1899, 12, 30) + timedelta(seconds=round(float(text) * 86_400))
                return moment.isoformat().removesuffix("T00:00:00")
            return text
        pieces = [whole(cell(row, position)) for position in self.positions]
        if not all(pieces[1:]):
            return ""
        pieces[0] = self._above = pieces[0] or self._above
        if not all(piece.isdecimal() for piece in pieces):
            return " ".join(pieces)
        heading = cell(list(self.headings), self.positions[1])
        mark = next((mark for mark, words in _NUMBERED.items() if words.search(heading)), "")
        return f"{pieces[0]}-{mark}{'-'.join(pieces[1:])}"
