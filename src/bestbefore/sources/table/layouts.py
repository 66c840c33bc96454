"""Where a table's data starts, and where each row's dates are: in columns, or in the header."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, filterfalse, pairwise

from bestbefore.data.cells import (
    ColumnName,
    DateCells,
    Row,
    as_integer,
    cell,
    filled_cells,
    gaps_in,
    is_figure,
    is_gap,
    match_key,
    position_of,
)
from bestbefore.dates.parser import DateParser, read_date
from bestbefore.dates.shapes import by_shape, picked
from bestbefore.errors import FetchError, nearest, start_of
from bestbefore.sources.rows import RowCollector, RowSource
from bestbefore.sources.table.blocks import Block
from bestbefore.sources.table.headings import (
    SPLIT_YEAR,
    joined_periods,
    period_headings,
    spread_periods,
    without_roman_numerals,
)

_ABOUT_THE_FILE = re.compile(
    r"\W*(last (update|modified)|updated|generated|exported|downloaded|(data )?extracted)"
)
_BROKEN_DATE = re.compile(r"\d(?!.*[^\W\d]{4}).{3,40}")  # unlike a footnote, it has no words
_TOTALS = ("total", "totals", "sum", "grandtotal")


class SheetMismatch(FetchError):
    """A sheet does not have what the settings ask for."""


@dataclass
class Layout:
    """Where one sheet has its data, dates, values and groups. Columns are indexes from 0."""

    start: int  # the index of the first row of data
    headings: Row
    date: DateCells | None = None
    periods: dict[int, str] = field(default_factory=dict)  # by column, where the header has them
    has_details: bool = False  # rows that are no totals
    after_new_year: frozenset[int] = frozenset()  # the columns, in a year such as 2025/26
    value: int | None = None
    holds_figures: bool = False  # so that a remark in it is no value
    group: int | None = None
    where: dict[int, set[str]] = field(default_factory=dict)

    def collect(self, block: Block, into: RowCollector) -> None:
        """Add the rows that match `where` and have a value to the collector, with their dates."""
        dates = self.date.texts(block.column) if self.date else [""] * len(block)
        rows: Sequence[int] = range(len(block))
        for position, wanted in self.where.items():
            cells = picked(block.column(position), rows)
            matching = {text for text in set(cells) if match_key(text) in wanted}
            rows = list(compress(rows, map(matching.__contains__, cells)))
        if self.periods:
            for at in rows:
                self._collect_across(block.row(at), dates[at], into)
            return
        if without_value := self._without_value(block, dates):
            rows = list(filterfalse(without_value.__contains__, rows))
        if self.date:
            rows = self._collect_dates(block, rows, dates, into)
        if into.needs_rows:
            for at in rows:
                into.add_row(block.row(at), self.date is not None)
            return
        filled = {
            name: len(rows) - len(gaps_in(picked(block.column(position), rows)))
            for name, position in into.required.items()
        }
        into.add_dated_count(len(rows), filled)

    def _collect_dates(
        self, block: Block, rows: Sequence[int], dates: Sequence[str], into: RowCollector
    ) -> Sequence[int]:
        """Add the dates of some rows to the collector, and return the rows that have one."""
        groups = None if self.group is None else picked(block.column(self.group), rows)
        undated = into.add_dates(picked(dates, rows), groups)
        if not undated:
            return rows
        broken = set(filter(_BROKEN_DATE.fullmatch, undated))
        if broken:
            for at in rows:
                if dates[at] in broken and sum(map(is_figure, block.row(at))) > 1:
                    into.add_unreadable(dates[at])
        return [at for at in rows if dates[at] not in undated]

    def _collect_across(self, row: Row, date: str, into: RowCollector) -> None:
        """Add a row that has a period in each column, if any of them has a figure."""
        filled = [at for at in self.periods if is_figure(cell(row, at))]
        if not filled or (self.has_details and not self.where and match_key(row[0]) in _TOTALS):
            return  # a sum of nothing is 0, which looks like a figure
        group = None if self.group is None else cell(row, self.group)
        if sum(into.add_date(self._label(date, at), group) for at in filled):
            into.add_row(row, True)

    def _label(self, date: str, at: int) -> str:
        """Return the date of one cell: the row's date joined to the column's period."""
        if split := SPLIT_YEAR.fullmatch(date):
            date = str(int(split[1]) + (at in self.after_new_year))
        return f"{date} {self.periods[at]}".strip()

    def _without_value(self, block: Block, dates: Sequence[str]) -> set[int]:
        """Return the rows that hold no data: nothing, just a date, or a note about the file."""
        positions = self.date.positions if self.date else []
        starts_with_digits = positions == [0] and all(shape[:1] == "9" for shape in by_shape(dates))
        notes = set() if starts_with_digits else _notes_about_the_file(block)
        if self.value is not None:
            return notes.union(gaps_in(block.column(self.value), self.holds_figures))
        rows: Sequence[int] = range(len(block))
        if len(self.headings) <= len(positions):
            firsts = block.column(0)
            return notes.union(at for at in rows if not (firsts[at].strip() or any(block.row(at))))
        for position in range(block.width):
            if rows and position not in positions:
                rows = picked(rows, gaps_in(picked(block.column(position), rows)))
        return notes.union(rows)


def _notes_about_the_file(block: Block) -> set[int]:
    """Return the rows such as `Last updated, 2026-05-04`."""
    firsts = block.column(0)
    together = "".join(firsts).lower()
    if "e" not in together or not ("ed" in together or "last " in together):
        return set()  # every such label has them, and the first is far the quickest to look for
    labels = {text for text in set(firsts) if _ABOUT_THE_FILE.match(text.lower())}
    labelled = compress(range(len(block)), map(labels.__contains__, firsts))
    return {at for at in labelled if filled_cells(block.row(at)) <= 2}


def find_layout(
    head: list[Row], source: RowSource, kind: str, where: dict[str, set[str]]
) -> Layout:
    """Return the layout of a sheet from its first rows, or raise SheetMismatch.

    `kind` is "long", "wide" or "grid".
    """
    if kind == "wide":
        table = wide_layout(head, source.parser)
    elif kind == "grid":
        table = grid_layout(head, source.parser)
        if source.date:
            table.date = DateCells([_find(source.date[0], head, table)])
    else:
        table = (
            _long_layout(head, source.date, source.parser) if source.date else _undated_layout(head)
        )
    if source.value is not None:
        table.value = _find(source.value, head, table)
        values = [text for row in head[table.start :] if not is_gap(text := cell(row, table.value))]
        table.holds_figures = sum(map(is_figure, values)) > len(values) / 2
    table.group = None if source.group_by is None else _find(source.group_by, head, table)
    table.where = {_find(name, head, table): wanted for name, wanted in where.items()}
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
        date = DateCells([p for p in positions if p is not None], head[at] if at >= 0 else ())
        if (start := first_dated_row(head, date, parser, at if at >= 0 else None)) is not None:
            headings = head[at] if at >= 0 else _fullest(head[:start])
            return Layout(start, headings, DateCells(date.positions, headings))
    if headers and headers[-1][0] >= len(head) - 1:  # nothing but a header
        return Layout(len(head), head[-1], date)
    example = date.text(head[min(at + 1, len(head) - 1)])
    hint = "set date_format, or choose another column"
    raise SheetMismatch(f"the column {names[0]!r} holds no dates, but such as {example!r}; {hint}")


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
        if across and sum(unit_of(f"2000 {text}") in ("month", "quarter") for text in down) > 3:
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


def _undated_layout(head: list[Row]) -> Layout:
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
    return SheetMismatch(f"the table has no column {name!r}").quoting(
        f"; {nearest(str(name), known)}"
    )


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
