"""Where a table's data starts, and where each row's dates are: in columns, or in the header."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bestbefore.data import arrays
from bestbefore.data.arrays import Array
from bestbefore.data.cells import (
    TITLE_COLUMN,
    ColumnName,
    DateCells,
    Row,
    as_integer,
    cell,
    filled_cells,
    is_day_number,
    is_figure,
    is_gap,
    match_key,
    position_of,
)
from bestbefore.data.content import RowRules
from bestbefore.data.dataset import Dataset, Header, RowTable, Table, Values
from bestbefore.data.rows import PERIOD_COLUMN, VALUE_COLUMN
from bestbefore.dates.parser import DateParser, read_date
from bestbefore.dates.sentences import Mention, date_in, rank
from bestbefore.errors import FetchError, nearest, start_of
from bestbefore.sources.table.sheets import Sheet

_ABOUT_THE_FILE = re.compile(
    r"\W*(last (update|modified)|updated|generated|exported|downloaded|refreshed|source:"
    r"|(data )?(extracted|as (of|at))|(run|report) date)",
    re.IGNORECASE,
)
_PHRASE = re.compile(r"\W|(last|data|run|report) |.*(:| on$| at$)", re.I)  # unlike an event's name
_TIME = re.compile(r"\d\d?:\d\d.{0,9}")
_MARK = re.compile(r"[#*©(]|m(ax|in)(imum)?$", re.I)  # which may start a name, too
_COPYRIGHT = re.compile(r"©|\(c\) |copyright", re.I)
_LABEL = re.compile(
    r".*:$|((grand |sub)?total|sum|average|mean|median|count|source|note|unit|series|scale|eof"
    r"|frequency|end(?! of (?!file|data|table))|trailer|summe|gesamt|insgesamt|quelle|fuente"
    r"|fonte|totale|overall|ytd|.* total$)s?\b",
    re.IGNORECASE,
)
_MEANT_FOR_A_DATE = re.compile(r"\d|\b(today|yesterday|now|ago)\b", re.IGNORECASE)
_FORMAT = re.compile(r"\d+[sdn]")  # each column's width and type, under the header of an RDB file
_END_LINES = 10  # at each end of a table, among which its own date may stand
_TOTALS = {"total", "totals", "sum", "grandtotal"}
SPLIT_YEAR = re.compile(r"(\d{4})[-/–]\d\d(?:\d\d)?")
_ROMAN_NUMERALS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")
_LONGEST_WEEKEND_DAYS = 5  # from one business day to the next, over Easter


class SheetMismatch(FetchError):
    """A sheet does not have what the settings ask for."""


@dataclass
class Layout:
    """Where one sheet has its data and its dates. Columns are indexes from 0."""

    start: int  # the index of the first row of data
    headings: Row
    date: DateCells | None = None
    periods: dict[int, str] = field(default_factory=dict)  # by column, where the header has them
    has_details: bool = False  # rows that are no totals
    after_new_year: frozenset[int] = frozenset()  # the columns, in a year such as 2025/26
    figures: Sequence[int] = ()  # the columns in which most of the first rows have one

    def dataset(self, sheet: Sheet, rules: RowRules, parser: DateParser) -> Dataset:
        header = Header(self.headings, sheet.head[: self.start])
        if TITLE_COLUMN in rules.date:
            if not (dates := title_dates(sheet, self, parser)):
                raise SheetMismatch(
                    f'no line above the header has a date, for date = "{TITLE_COLUMN}"'
                )
            header.title_date = dates[0].date
        tables = sheet.tables_from(self.start, header)
        if self.periods:
            return Dataset(self._by_period(table, rules, parser) for table in tables)
        if self.date is None:
            return Dataset(tables)
        date = [at + 1 for at in self.date.positions]
        return Dataset(self._without_stamps(tables), date=date, is_note=self.is_note)

    def is_note(self, line: Row) -> bool:
        """Return whether a line without a date is a title, a total or a footnote, and no row.

        A row has figures, and no words, where the others have figures. In a table of words, it
        fills half of the cells.
        """
        assert self.date
        first = next(at for at, text in enumerate(line) if text)
        dated_at, width = self.date.positions[0], len(self.headings)
        is_meant_as_row = first != dated_at and _MEANT_FOR_A_DATE.search(cell(line, dated_at))
        values = [text for at in self.figures if not is_gap(text := cell(line, at))]
        is_marked = _MARK.match(line[first]) and (first == dated_at or not values)
        if (is_marked or _LABEL.match(line[first])) and not is_meant_as_row:
            return True
        if first == dated_at and _COPYRIGHT.search(line[first]):
            return True
        if _ABOUT_THE_FILE.match(line[first]) and re.search(r"\d{4}", " ".join(line)):
            return filled_cells(line) <= 2
        if line[:width] == self.headings or all(is_gap(t) or _FORMAT.fullmatch(t) for t in line):
            return True
        is_alone = width > 1 and filled_cells(line) == 1 and not any(self.headings[:first])
        if is_alone and (self.figures or width > 2 or len(line) < width or first == dated_at):
            return True
        if not all(map(is_figure, values)):
            return True
        if values or is_gap(cell(line, dated_at)):
            return False
        return bool(self.figures) or 2 * filled_cells(line) < width

    def _without_stamps(self, tables: Iterator[Table]) -> Iterator[Table]:
        """Yield the tables, less a line such as `Last updated, 2026-05-04` near either end."""
        last = self._unstamped(next(tables), slice(_END_LINES))
        for table in tables:
            if len(table) < _END_LINES:  # the last lines are judged together
                rows = [*last.rows(range(len(last))), *table.rows(range(len(table)))]
                last = RowTable(rows, table.header)
            else:
                yield last
                last = table
        yield self._unstamped(last, slice(-_END_LINES, None))

    def _unstamped(self, table: Table, end: slice) -> Table:
        lines = range(len(table))[end]
        stamps = list(compress(lines, map(self._is_stamp, table.texts(lines))))
        if not stamps:
            return table
        rest = [at for at in range(len(table)) if at not in stamps]
        return RowTable(table.rows(rest), table.header)

    def _is_stamp(self, line: Row) -> bool:
        """Return whether a line dates the file. In a table of words, a lone word names an event."""
        line = ["" if _TIME.fullmatch(text) else text for text in line]
        label = next(filter(_ABOUT_THE_FILE.match, line), None)
        if label is None or filled_cells(line) > 2:
            return False
        has_figure = any(is_figure(cell(line, at)) for at in self.figures)
        return not has_figure and bool(self.figures or _PHRASE.match(label))

    def _by_period(self, lines: Table, rules: RowRules, parser: DateParser) -> Table:
        """Return a row for each cell that has a period and a figure."""
        years = arrays.strings([""] * len(lines))
        if self.date:
            years = arrays.dates_in(self.date, [arrays.texts_of(lines.at(self.date.positions[0]))])
        coded, counted = pc.dictionary_encode(years), arrays.everywhere(True, len(lines))
        if self.has_details and not rules.where:  # a sum of nothing is 0, which looks like a figure
            counted = pc.invert(arrays.matching(lines.at(0), _TOTALS))
        pieces = []
        for at in self.periods:
            labels = [self._label(year, at) for year in coded.dictionary.to_pylist()]
            is_dated = arrays.mask_of(map(parser.is_date, labels)).take(coded.indices)
            cells = arrays.texts_of(lines.at(at))
            filled = pc.and_(pc.and_(counted, is_dated), arrays.with_figures(cells))
            dates = arrays.strings(labels).take(coded.indices)
            pieces.append((pc.indices_nonzero(filled), dates.filter(filled), cells.filter(filled)))
        owners, dates, figures = map(pa.concat_arrays, zip(*pieces, strict=True))
        dated_at = self.date.positions if self.date else ()
        series = [at for at in range(min(self.periods)) if at not in dated_at]
        return _RowsByPeriod(lines, owners, dates, figures, series)

    def _label(self, date: str, at: int) -> str:
        """Return the date of one cell: the row's date joined to the column's period."""
        if split := SPLIT_YEAR.fullmatch(date):
            date = str(int(split[1]) + (at in self.after_new_year))
        return f"{date} {self.periods[at]}".strip()


class _RowsByPeriod(Table):
    """A wide table or a grid, with one row for each series and period. Its lines are stored.

    `owners` has the index of each row's line, and `series` the columns that name the line.
    """

    def __init__(
        self, lines: Table, owners: Array, dates: Array, figures: Array, series: Sequence[int]
    ) -> None:
        self._lines, self._owners, self._figures, self._series = lines, owners, figures, series
        self.header, self.width, self.dates = lines.header, lines.width, dates

    def __len__(self) -> int:
        return len(self._owners)

    def at(self, position: int) -> Values:
        return arrays.texts_of(self._lines.at(position)).take(self._owners)

    def cells(self) -> Iterator[tuple[str, Values]]:
        names = self.header.names
        yield from ((names[at], self.at(at)) for at in self._series if at < len(names))
        yield from ((PERIOD_COLUMN, self.dates), (VALUE_COLUMN, self._figures))

    def _lines_of(self, indexes: Sequence[int]) -> list[int]:
        owners = self._owners
        chosen = owners if len(indexes) == len(self) else owners.take(arrays.integers(indexes))
        return sorted(chosen.unique().to_pylist())

    def rows(self, indexes: Sequence[int]) -> list[list[Any]]:
        return self._lines.rows(self._lines_of(indexes))

    def count(self, indexes: Sequence[int]) -> int:
        return len(self._lines_of(indexes))


def find_layout(head: list[Row], kind: str, rules: RowRules, parser: DateParser) -> Layout:
    """Return the layout of a sheet from its first rows, or raise SheetMismatch.

    `kind` is "long", "wide" or "grid".
    """
    if kind == "wide":
        table = wide_layout(head, parser)
    elif kind == "grid":
        table = grid_layout(head, parser)
        if rules.date:
            table.date = DateCells([_find(rules.date[0], head, table)])
    elif rules.date and TITLE_COLUMN not in rules.date:
        table = _long_layout(head, list(rules.date), parser)
    else:
        table = undated_layout(head)
    for name in replace(rules, date=rules.date[1:] if TITLE_COLUMN in rules.date else ()).named():
        _find(name, head, table)
    width = max(len(row) for row in [table.headings, *head[table.start :]])
    while width and not any(cell(row, width - 1) for row in head[table.start - 1 :]):
        width -= 1
    table.headings = [cell(table.headings, at) for at in range(width)]
    return table


def _long_layout(head: list[Row], names: list[ColumnName], parser: DateParser) -> Layout:
    """Return the layout with a date in each row."""
    if len(names) == 1 and "+" in str(names[0]) and not any(_headers(head, names, parser)):
        names = [name.strip() for name in str(names[0]).split("+")]
    headers = list(_headers(head, names, parser))
    for at, positions in headers or [(-1, [position_of(name, ()) for name in names])]:
        if None in positions:
            raise _no_column(names[positions.index(None)], head)
        date = DateCells(
            [p for p in positions if p is not None], head[at] if at >= 0 else (), parser.format
        )
        if (start := first_dated_row(head, date, parser, at if at >= 0 else None)) is not None:
            headings = head[at] if at >= 0 else _fullest(head[:start])
            return _layout_from(head, start, headings, date, parser)
    if headers and headers[-1][0] >= len(head) - 1:  # nothing but a header
        return Layout(len(head), head[-1], date)
    example = date.text(head[min(at + 1, len(head) - 1)])
    hint = "set date_format, or choose another column"
    raise SheetMismatch(f"the column {names[0]!r} holds no dates, but such as {example!r}; {hint}")


def _layout_from(
    head: list[Row], start: int, headings: Row, date: DateCells, parser: DateParser
) -> Layout:
    """Return the long layout whose first dated row is at `start`. Undated rows may precede it."""
    others = (at for at in range(max(map(len, head))) if at not in date.positions)
    figures = [at for at in others if arrays.holds_figures([cell(row, at) for row in head[start:]])]
    table = Layout(start, headed(head, headings), DateCells(date.positions, headings))
    table.figures = figures
    top = next((at + 1 for at, row in enumerate(head[:start]) if row is headings), 0)
    is_row = [not (table.is_note(row) or _ABOUT_THE_FILE.match(row[0])) for row in head[top:start]]
    # Among lines that may describe the columns, such as `Decimals, 2`, a row must look dated.
    is_certain = bool(date.headings) and all(is_row)
    while table.start > top and is_row[table.start - top - 1]:
        written = cell(head[table.start - 1], date.positions[0])
        looks_dated = _MEANT_FOR_A_DATE.search(written) and not parser.is_date(written)
        if not (is_certain or looks_dated or (date.headings and is_gap(written))):
            break
        table.start -= 1
    return table


def title_dates(sheet: Sheet, table: Layout, parser: DateParser) -> list[Mention]:
    """Return the dates in the lines down to a table's header; first any that is of an update."""
    lines = (" ".join(filter(None, row)) for row in [*sheet.comments, *sheet.head[: table.start]])
    return sorted(filter(None, (date_in(line, parser) for line in lines)), key=rank)


def headed(head: list[Row], headings: Row) -> Row:
    """Return a row of headings; with those of the row above, if it has no more than its first."""
    above = next((before for before, row in pairwise(head) if row is headings), [])
    if filled_cells(headings) > 1 or filled_cells(above) < 2 or is_figure(above[-1]):
        return headings
    return [cell(headings, at) or text for at, text in enumerate(above)]


def wide_layout(head: list[Row], parser: DateParser) -> Layout:
    """Return the layout whose header is the first row that is full of periods.

    A row of months or quarters beside a row of years makes one header with it.
    """
    rows = [period_headings(row, parser) for row in head[:50]]
    if any(len(set(periods.values())) > 1 for periods in rows):
        rows = [{} if _is_one_stamp(periods, parser) else periods for periods in rows]
    most = max(map(len, rows))
    if not most:
        raise SheetMismatch('no row has periods for headings, as layout = "wide" needs')
    at = next(at for at, periods in enumerate(rows) if len(periods) > most / 2)
    headings, below = head[at], head[at + 1] if at + 1 < len(head) else []
    if periods := joined_periods(headings, below, parser):
        at += 1
    elif at > 0:
        periods = joined_periods(headings, head[at - 1], parser)
    if periods:
        headings = [periods.get(p, text or cell(headings, p)) for p, text in enumerate(head[at])]
    else:
        periods = spread_periods(rows[at], headings, below)
    details = any(match_key(row[0]) not in _TOTALS and any(row[1:]) for row in head[at + 1 :])
    return Layout(at + 1, headings, periods=periods, has_details=details)


def _is_one_stamp(periods: dict[int, str], parser: DateParser) -> bool:
    """Return whether a row only repeats one day, as that of the release does for each column."""
    texts = set(periods.values())
    return len(texts) == 1 and parser.unit_of(texts.pop()) in ("day", "instant")


def grid_layout(head: list[Row], parser: DateParser) -> Layout:
    """Return the layout of years down and months or quarters across, or the other way round."""
    unit_of = DateParser(parser.zone).unit_of  # a date_format is for whole dates, not for halves
    for at, row in enumerate(head):
        if periods := _months_or_quarters(row, parser):
            below = (pair for other in head[at + 1 : at + 6] for pair in enumerate(other))
            years = (p for p, text in below if unit_of(as_integer(text)) == "year")
            year = next((p for p in years if p not in periods), 0)
            ends = {p: read_date(f"2000 {text}") or 0 for p, text in periods.items()}
            wrapped = frozenset(p for p in periods if ends[p] < ends[min(periods)])
            return Layout(at + 1, row, DateCells([year]), periods, after_new_year=wrapped)
        across = {p: as_integer(c) for p, c in enumerate(row) if unit_of(as_integer(c)) == "year"}
        down = {other[0] for other in head[at + 1 : at + 7] if other[0][:1].isalpha()}
        is_data = unit_of(f"2000 {row[0]}") in ("month", "quarter")
        if (
            across
            and not is_data
            and sum(unit_of(f"2000 {text}") in ("month", "quarter") for text in down) > 3
        ):
            return Layout(at + 1, row, DateCells([0]), across)
    raise SheetMismatch('no row has months or quarters for headings, as layout = "grid" needs')


def _months_or_quarters(row: Row, parser: DateParser) -> dict[int, str]:
    """Return such headings by column, if the row has four or more. 1 to 12 count as months."""
    unit_of = DateParser(parser.zone).unit_of
    if [text.lstrip("0") for text in row if text.isdecimal()] == [str(n) for n in range(1, 13)]:
        labels = {at: f"M{text}" for at, text in enumerate(row)}
    else:
        texts = without_roman_numerals(row)
        labels = {at: text for at, text in enumerate(texts) if not text.isdecimal()}
    for unit in ("month", "quarter"):
        periods = {at: text for at, text in labels.items() if unit_of(f"2000 {text}") == unit}
        if len(set(periods.values())) >= 4:
            return periods
    return {}


def undated_layout(head: list[Row]) -> Layout:
    """Return the layout whose header is the first row over half as full as the fullest."""
    most = max(filled_cells(row) for row in head)
    at = next(at for at, row in enumerate(head) if filled_cells(row) > most / 2)
    return Layout(at + 1, head[at])


def _headers(
    head: list[Row], names: list[ColumnName], parser: DateParser
) -> Iterator[tuple[int, list[int | None]]]:
    """Yield the index of each row that holds all the named headings, with their columns."""
    if all(position_of(name, ()) is not None for name in names):
        return
    found = [(at, [position_of(name, row) for name in names]) for at, row in enumerate(head)]
    headers = [(at, positions) for at, positions in found if None not in positions]
    yield from sorted(headers, key=lambda header: _may_be_title(head[header[0]], parser))


def _may_be_title(row: Row, parser: DateParser) -> bool:
    """Return whether a row holds one cell, or a label and a day: `Date, 2026-05-04`."""
    cells = [text for text in row if text]
    return len(cells) == 1 or (len(cells) == 2 and parser.unit_of(cells[1]) in ("day", "instant"))


def _fullest(rows: list[Row]) -> Row:
    return max(rows, key=filled_cells, default=[])


def _find(name: ColumnName, head: list[Row], table: Layout) -> int:
    """Return a column's index, by the header or any row above it: a header may have several."""
    for row in (table.headings, *reversed(head[: table.start])):
        if (position := position_of(name, row)) is not None:
            if position >= max(map(len, head)):
                break
            return position
    raise _no_column(name, [table.headings])


def _no_column(name: ColumnName, head: list[Row]) -> SheetMismatch:
    known = [start_of(heading, 60) for heading in _fullest(head[:20]) if heading]
    # The row that is listed may be one of data.
    hint = f"; {nearest(str(name), known)}"
    return SheetMismatch(f"the table has no column {name!r}").quoting(hint)


def first_dated_row(
    head: list[Row], date: DateCells, parser: DateParser, header: int | None = None
) -> int | None:
    """Return the index of the first row of dated data, or None.

    Below a `header`, which is an index, every dated row is data. Where none is known, a lone date
    may be the file's own. Then the data is the first run of dates, and the rows like it just above.
    """
    below = range(0 if header is None else header + 1, len(head))
    dated = [at for at in below if parser.unit_of(date.text(head[at]))]
    if header is not None or not dated:
        return next(iter(dated), None)
    start = run = next((at for at, after in pairwise(dated) if after == at + 1), dated[-1])
    for at in reversed(range(run)):
        is_heading = at not in dated and not is_gap(cell(head[at], date.positions[0]))
        if is_heading or not is_like_data(head[at], head[run], date.positions[0]):
            break
        start = at if at in dated else start
    return start


def is_like_data(row: Row, data: Row, date_position: int) -> bool:
    """Return whether a row, dated or not, is of a kind with a row of `data`.

    It is if it has figures, and no words, in the columns where that has figures.
    """
    figures = (at for at, text in enumerate(data) if at != date_position and is_figure(text))
    values = [text for at in figures if not is_gap(text := cell(row, at))]
    return bool(values) and all(map(is_figure, values))


def is_period_heading(text: str, parser: DateParser) -> bool:
    """Return whether a text is a date that could head a column, which no epoch number does."""
    return not re.match(r"\d{9}|[\d.]+e", text, re.IGNORECASE) and bool(parser.unit_of(text))


def period_headings(row: Row, parser: DateParser) -> dict[int, str]:
    """Return the row's periods by column; none if they are figures that only look like dates.

    Real years follow each other in small steps, and a spreadsheet's day numbers in even ones.
    """
    texts = (DateCells([at]).text(row) for at in range(len(row)))
    periods = {at: text for at, text in enumerate(texts) if is_period_heading(text, parser)}
    days = [at for at in periods if is_day_number(row[at])]
    if not _step_evenly([float(as_integer(row[at])) for at in days]):
        periods = {at: text for at, text in periods.items() if at not in days}
    years = [int(text) for text in periods.values() if len(text) == 4 and text.isdecimal()]
    steps = [abs(later - earlier) for earlier, later in pairwise(years)]
    return periods if 2 * sum(step > 10 for step in steps) <= len(steps) else {}


def _step_evenly(days: list[float]) -> bool:
    """Return whether most steps are a day or so, a week, a month, a quarter, a half or a year."""
    steps = [abs(b - a) for a, b in pairwise(dict.fromkeys(days))]
    lengths = [(0, _LONGEST_WEEKEND_DAYS), (7, 7), (14, 14)]
    lengths += [(28, 31), (89, 92), (181, 184), (365, 366)]
    even = sum(any(least <= step <= most for least, most in lengths) for step in steps)
    return even >= 0.75 * len(steps)


def joined_periods(years: Row, parts: Row, parser: DateParser) -> dict[int, str]:
    """Return the periods of a row of years and a row of months or quarters; none if they are not.

    A year holds for the columns up to the next, as a merged cell does.
    """
    unit_of = DateParser(parser.zone).unit_of  # a date_format is for whole dates, not for halves
    starts = {at: as_integer(t) for at, t in enumerate(years) if unit_of(as_integer(t)) == "year"}
    labels = _parts_of_year(parts, parser) if starts else {}
    if len(set(labels.values())) < 2:
        return {}
    periods: dict[int, str] = {}
    year, first_ms = "", None
    for at in range(len(parts)):
        if cell(years, at) and starts.get(at) != year:
            year, first_ms = starts.get(at, ""), None
        if year and at in labels:
            end_ms = read_date(f"2000 {labels[at]}") or 0
            first_ms = first_ms or end_ms
            split = SPLIT_YEAR.fullmatch(year)
            number = int(split[1]) + (end_ms < first_ms) if split else re.findall(r"\d{4}", year)[0]
            periods[at] = f"{number} {labels[at]}"
    return periods


def _parts_of_year(row: Row, parser: DateParser) -> dict[int, str]:
    """Return a row's months, quarters or half-years by column. Numbers count if they run round."""
    unit_of = DateParser(parser.zone).unit_of
    numbers = {at: int(text) for at, text in enumerate(row) if text.isdecimal() and len(text) < 3}
    for mark, last in (("M", 12), ("Q", 4)):
        in_turn = all(b == a % last + 1 for a, b in pairwise(numbers.values()))
        if in_turn and len(numbers) > last and set(numbers.values()) == set(range(1, last + 1)):
            return {at: f"{mark}{number}" for at, number in numbers.items()}
    texts = {at: t for at, t in enumerate(without_roman_numerals(row)) if re.search(r"[^\W\d]", t)}
    units = ("month", "quarter", "half")
    return {at: text for at, text in texts.items() if unit_of(f"2000 {text}") in units}


def without_roman_numerals(row: Row) -> Row:
    """Return a row with Q1 for I and so on; or with M1, if it has more than four such numerals."""
    mark = "M" if len(set(row) & set(_ROMAN_NUMERALS)) > 4 else "Q"
    labels = {numeral: f"{mark}{number}" for number, numeral in enumerate(_ROMAN_NUMERALS, 1)}
    return [labels.get(text, text) for text in row]


def spread_periods(periods: dict[int, str], row: Row, below: Row) -> dict[int, str]:
    """Return the periods, each also over the blanks after it that have a subheading below."""
    if any(is_figure(cell(below, at)) or not cell(below, at) for at in periods):
        return periods
    spread = dict(periods)
    for at, subheading in enumerate(below):
        if at - 1 in spread and not cell(row, at) and subheading and not is_figure(subheading):
            spread[at] = spread[at - 1]
    return spread
