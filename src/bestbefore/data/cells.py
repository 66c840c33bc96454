"""What a cell holds: a figure, a gap or a date; and which column a name stands for."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from bestbefore.dates.moments import DAY
from bestbefore.dates.parser import DAY_OR_MONTH_FIRST, DateParser
from bestbefore.dates.parts import digits_of_times, joined, joined_as_written
from bestbefore.dates.periods import Stamp
from bestbefore.dates.spelling import month_in
from bestbefore.runtime.secrets import without_credentials

_NEEDLESS_ZEROS = re.compile(r"^(\d+)[.,]0+$")
_GAP = re.compile(
    r"""[\[($€£ ]{0,2}(?:
        [.:…*_/?–—−-]+\ ?(?:\(?[a-z@]{1,4}\)?)?  # perhaps with a flag
        | n\.?[/ ]?[adv]\.?|na[nt]|<na>|\{\}|null|none|tb[acd]|x|(?<=\[)[a-z]|\#[a-z/0]+[!?]?
    )?[\])]?""",
    re.IGNORECASE | re.VERBOSE,
)
_FIGURE = re.compile(r"(?!#[A-Z])(?:\W|[A-Z]{1,3}\W){0,4}\d")  # but not #DIV/0!
NO_GROUP = "(none)"
TITLE_COLUMN = "@title"  # in which every row of a table has the date of the lines above its header
ColumnName = str | int
Row = list[str]

_SERIAL = re.compile(r"[2-6]\d{4}(\.\d+)?")  # a spreadsheet's count of days, 1954 to 2091
_YEAR_AND_REST = re.compile(r"((?:1[6-9]|20)\d\d)(?:([-/ .:年]?) *(\S.{0,11}))?")
_YEAR_LAST = re.compile(r"[^\W\d]{1,12}\d?[-/ .]+((?:1[6-9]|20)\d\d)")
_MONTH_RANGE = re.compile(r"(\d\d?) ?[-–~\uff5e] ?(\d\d?)[.月]?")
_PART_OF_YEAR = re.compile(r"[QHTKM] ?\d\d?|\d ?Q", re.IGNORECASE)
_MONTH_NUMBER = re.compile(r"(\d\d?)[.月]?")


def is_figure(cell: str) -> bool:
    """Return whether a cell starts with a number, after any sign or currency."""
    return _FIGURE.match(cell) is not None


def is_gap(cell: str) -> bool:
    """Return whether a cell is empty or marks a missing value: `.`, `: c`, `NA`, `#N/A`."""
    return not cell[:1].isdecimal() and _GAP.fullmatch(cell) is not None


def as_cell(value: object) -> str:
    """Return a spreadsheet's or a database's value as a CSV would hold it."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 10**18:
        return str(int(value))
    if isinstance(value, date | datetime):
        return value.isoformat()
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        return value.hex() if "\ufffd" in text or "\0" in text else text.strip()
    if isinstance(value, dict | list):  # one that holds only nulls is blank
        members = value.values() if isinstance(value, dict) else value
        return str(value) if any(map(as_cell, members)) else ""
    return "" if value is None else str(value).strip()


def as_json(value: object) -> object:
    """Return a typed value as it is stored. One that JSON has no type for becomes text."""
    if isinstance(value, dict):
        return {name: as_json(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float) else as_cell(value)


def group_name(value: object) -> str:
    """Return the name of the part for a value of `group_by`: one line, never empty."""
    return " ".join(without_credentials(as_cell(value)).split())[:200] or NO_GROUP


def cell(row: list[str], position: int) -> str:
    """Return the cell at an index from 0, or "" if the row is shorter."""
    return row[position] if position < len(row) else ""


def as_integer(text: str) -> str:
    """Return `2024` for `2024.0`, a year that some program took for a figure; else the text."""
    return _NEEDLESS_ZEROS.sub(r"\1", text) if len(text) < 8 else text


def filled_cells(row: list[str]) -> int:
    """Return how many cells are not empty."""
    return len(row) - row.count("")


def is_day_number(text: str) -> bool:
    """Return whether a cell could be a spreadsheet's count of days."""
    return len(text) < 20 and _SERIAL.fullmatch(as_integer(text)) is not None


def match_key(text: str) -> str:
    """Return a heading or label without case, accents, spaces and underscores, to compare it."""
    plain = unicodedata.normalize("NFKD", text).casefold()
    return re.sub(r"[\s_\u0300-\u036f\ufeff\u200b]", "", plain)


def value_key(text: str) -> str:
    """Return a cell as `where` compares it: as a label, in which `1.0` is `1`."""
    return match_key(re.sub(r"^(-?\d+)\.0$", r"\1", text))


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
class DateCells:
    """One or more columns that make a date together."""

    positions: list[int]
    headings: Sequence[str] = ()
    date_format: str | None = None
    has_times: bool = False  # some day's number has a fraction, so a whole one is a midnight
    _above: str = ""  # a year is often written only beside its first month
    _previous: str = ""  # the date of the row above
    _has_month_numbers: bool = False  # as in `2024/ 1.`, above `2.`
    _digits: int = 0  # of a whole time, once the column has shown that it drops leading zeros

    @classmethod
    def for_format(cls, headings: Sequence[str], date_format: str | None) -> "DateCells":
        """Return the cells of these columns alone, in a seed with this `date_format`."""
        return cls(list(range(len(headings))), headings, date_format)

    def text(self, row: Row) -> str:
        """Return a row's date as one text, such as `2024-Q3`. Give it the rows in order."""
        if len(self.positions) == 1:
            return self.single_text(cell(row, self.positions[0]))
        return self._joined_text(cell(row, position) for position in self.positions)

    def joined_texts(self, rows: list[tuple[str, ...]]) -> list[str]:
        """Return the dates of rows that hold just these columns, each distinct row read once."""
        distinct = set(rows)
        self._digits = max(self._digits, digits_of_times(distinct))
        if not rows or not all(map(all, distinct)):
            return list(map(self._joined_text, rows))
        texts = {pieces: self._joined_text(pieces) for pieces in distinct}
        self._joined_text(rows[-1])  # whose year the next row may need
        return [texts[pieces] for pieces in rows]

    def single_text(self, written: str) -> str:
        """Return the date of a single cell, which may be a day's number or lack its year."""
        if not written:
            return ""
        text = as_integer(written)
        if day := self._counted_day(text):
            return day
        self._previous = self._with_year(text)
        return self._previous

    def _joined_text(self, cells: Iterable[str]) -> str:
        pieces = list(map(as_integer, cells))
        if not all(pieces[1:]):
            return ""
        pieces[0] = self._above = pieces[0] or self._above
        headings = [cell(list(self.headings), at) for at in self.positions]
        if self.date_format and not DAY_OR_MONTH_FIRST.fullmatch(self.date_format):
            return joined_as_written(pieces, headings)  # which is what the format describes
        day = self._counted_day(pieces[0]) or pieces[0]
        return joined([day, *pieces[1:]], headings, self._digits)

    def _counted_day(self, text: str) -> str | None:
        """Return the date for a spreadsheet's count of days, unless a format reads such digits."""
        if not is_day_number(text) or re.fullmatch(r"(%\w)+", self.date_format or ""):
            return None
        moment = datetime(1899, 12, 30) + timedelta(seconds=round(float(text) * 86_400))
        return moment.isoformat().removesuffix("" if self.has_times else "T00:00:00")

    def _with_year(self, text: str) -> str:
        """Return a cell's date, with the year from above if it is only a part of one: `Q2`."""
        if found := _YEAR_AND_REST.fullmatch(text):
            year, mark, rest = found[1], found[2], found[3] or ""
            if mark in ("/", " ", "年") and (period := _month_range(year, rest)):
                self._above = year
                return period
            is_day = mark in ("-", ".", "/") and _MONTH_RANGE.match(rest)
            self._above = "" if is_day else year
            self._has_month_numbers = bool(mark and _MONTH_NUMBER.fullmatch(rest))
            return text
        if found := _YEAR_LAST.fullmatch(text):
            self._above, self._has_month_numbers = found[1], False
            return text
        period = self._part_of_year(text) if self._above else None
        if period and (self._previous == self._above or _are_near(self._previous, period)):
            return period
        self._above, self._has_month_numbers = "", False
        return text

    def _part_of_year(self, text: str) -> str | None:
        word = text.removesuffix(".").lower()
        if _PART_OF_YEAR.fullmatch(text) or (word.isalpha() and month_in(word)):
            return f"{self._above} {text}"
        if self._has_month_numbers and (found := _MONTH_NUMBER.fullmatch(text)):
            return f"{self._above}-{found[1]}"
        return _month_range(self._above, text)


def _are_near(text: str, other: str) -> bool:
    """Return whether two periods are within half a year. `Q4` below `2025 Q1` is not of 2025."""
    first, second = map(DateParser().read, (text, other))
    if isinstance(first, Stamp) and isinstance(second, Stamp):
        return abs(first.end - second.end) <= 185 * DAY
    return False


def _month_range(year: str, text: str) -> str | None:
    """Return the quarter or half-year that months such as `4- 6.` make up, or None."""
    if not (found := _MONTH_RANGE.fullmatch(text)):
        return None
    first, last = int(found[1]), int(found[2])
    for mark, months in (("Q", 3), ("H", 6)):
        if last - first + 1 == months and last % months == 0 and last <= 12:
            return f"{year}-{mark}{last // months}"
    return year if (first, last) == (1, 12) else None
