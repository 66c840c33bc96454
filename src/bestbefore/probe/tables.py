"""The candidates in a table: each sheet's rows below its header, or its layout, and its title."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

from bestbefore.data.cells import (
    TITLE_COLUMN,
    DateCells,
    Row,
    cell,
    filled_cells,
    is_day_number,
    is_figure,
    is_gap,
    position_of,
)
from bestbefore.dates.parser import DateParser
from bestbefore.dates.sentences import SAYS_RENDERED, SAYS_UPDATED
from bestbefore.fetch.answer import Download
from bestbefore.probe.candidates import Candidate, Column
from bestbefore.probe.names import OF_A_DATE, PLAIN_DATE, ZONE, name_score
from bestbefore.probe.readings import are_figures
from bestbefore.sources.table import layouts
from bestbefore.sources.table.layouts import SheetMismatch, is_like_data, is_period_heading
from bestbefore.sources.table.sheets import Sheet, sheets

_MAX_COLUMNS = 100  # to stay quick; dates and main values come early
_HXL_TAG = re.compile(r"#[a-z]\w*( ?\+\w+)*")  # under the headings of humanitarian data


def candidates(found: Download, given: dict[str, Any], *, of_page: bool = False) -> list[Candidate]:
    parser, listed = DateParser(format=given.get("date_format")), []
    for sheet in sheets(found, given.get("sheet"), of_page=of_page):
        own = ({"kind": "table"} if of_page else {}) | ({"sheet": sheet.name} if sheet.name else {})
        for candidate in (*_in_sheet(sheet.head, parser, given), *_title(sheet, parser)):
            candidate.settings, candidate.is_table = own | candidate.settings, True
            listed.append(candidate)
    return listed


def _in_sheet(head: list[Row], parser: DateParser, given: dict[str, Any]) -> Iterator[Candidate]:
    layout = given.get("layout")
    if layout in (None, "grid") and "value" not in given:
        with suppress(SheetMismatch):  # then it has another layout
            table = layouts.grid_layout(head, parser)
            down = (table.date.text(row) for row in head[table.start :] if table.date)
            texts = [*table.periods.values(), *down]
            if years := [text for text in texts if parser.unit_of(text) == "year"]:
                yield Candidate({"layout": "grid"}, [Column(None, ["date"], years)], 12 * len(head))
                return
    if layout in (None, "wide") and not (given.keys() & {"date", "value"}):
        with suppress(SheetMismatch):
            table = layouts.wide_layout(head, parser)
            if layout or _has_figures_under_periods(head, table, parser):
                column = Column(None, ["date"], list(table.periods.values()))
                rows = head[table.start :]
                if layout or not _has_dates_down(rows, parser):
                    written = [cell(table.headings, at) or p for at, p in table.periods.items()]
                    column = column._replace(weakness="" if layout else _may_be_figures(written))
                    yield Candidate({"layout": "wide"}, [column], len(table.periods) * len(rows))
                    return
                if parser.unit_of(rows[0][0]):  # the dates across are right above those down
                    both = "heads the columns, but there are dates down the first one too"
                    yield Candidate({"layout": "wide"}, [column._replace(weakness=both)], len(rows))
    yield _long(head, parser)


def _has_figures_under_periods(head: list[Row], table: layouts.Layout, parser: DateParser) -> bool:
    """Return whether a layout has several different periods, with figures and no dates below."""
    rows = head[table.start :]
    if len(rows) > 1 and all(cell(rows[0], at)[:1].isalpha() for at in table.periods):
        rows = rows[1:]  # subheadings
    below = [cell(row, at) for row in rows[:5] for at in table.periods]
    dates = sum(is_period_heading(text, parser) for text in below)
    if 2 * sum(map(is_figure, table.headings)) > 3 * len(table.periods):  # it is a row of data
        return False
    return len(set(table.periods.values())) > 1 and are_figures(below) and 2 * dates < len(below)


def _has_dates_down(rows: list[Row], parser: DateParser) -> bool:
    """Return whether most rows start with a date, which a code of four digits is not."""
    dates = {row[0] for row in rows if not row[0].isdecimal() and parser.unit_of(row[0])}
    return len(dates) > max(len(rows) / 2, 1)


def _may_be_figures(periods: list[str]) -> str:
    if not all(re.fullmatch(r"[\d.]+", text) and text.count(".") < 2 for text in periods):
        return ""
    numbers = list(dict.fromkeys(map(float, periods)))
    in_order = numbers in (sorted(numbers), sorted(numbers, reverse=True))
    if in_order and (len(numbers) > 2 or not is_day_number(periods[0])):
        return ""
    return (
        f"takes {', '.join(periods[:3])} for periods that head the columns, but they may be figures"
    )


def _long(head: list[Row], parser: DateParser) -> Candidate:
    """The header is the one above the column with the most dates; without dates, a full row."""
    width, best = min(max(map(len, head)), _MAX_COLUMNS), (0, False)
    start = layouts.undated_layout(head).start
    header = head[start - 1]
    for at in range(width):
        if (first := layouts.first_dated_row(head, DateCells([at]), parser)) is not None:
            top = _top_of_data(head, first, at, parser)
            own = _header(head[max(top - 2, 0) : top], head[first], parser)
            cells = [text for row in head[first:] if parser.unit_of(text := cell(row, at))]
            is_named = name_score(cell(own, at)) >= OF_A_DATE
            is_plain = not all(re.fullmatch(r"\d{5,}(\.\d+)?", text) for text in cells)
            if (rank := (len(cells) * (1 + is_named + is_plain), is_named)) > best:
                best, start = rank, first
                header = layouts.headed(head, own) if cell(own, at) else []
    columns = []
    for at in range(width):
        heading = cell(header, at)
        names_it = (
            heading and position_of(heading, header) == at and position_of(heading, ()) is None
        )
        cells = [cell(row, at) for row in head[start:]]
        columns.append(Column(heading if names_it else at + 1, [heading.lstrip("# ")], cells))
    return Candidate({}, columns, len(head) - bool(start))


def _header(above: list[Row], data: Row, parser: DateParser) -> Row:
    """Return the row above the data, or the one above that if it holds units; [] for a note."""
    above = [row for row in above if not all(map(_HXL_TAG.fullmatch, filter(None, row)))] or above
    above = [row for row in above if sum(text[:1] in "([" for text in row if text) < 2] or above
    row = next(filter(_has_date_name, reversed(above)), above[-1] if above else [])
    is_note = filled_cells(row) < min(filled_cells(data), 2)
    return [] if any(map(parser.unit_of, row[:2])) or (is_note and not _has_date_name(row)) else row


def _top_of_data(head: list[Row], start: int, date_position: int, parser: DateParser) -> int:
    """Return the index of the first row of data, which may lie above the first run of dates.

    It is the row below the date's heading, or `start` if there is none. A date, a gap or a text
    that comes again in the column is no heading; nor is `pending` in a row of figures.
    """
    texts = [cell(row, date_position) for row in head]
    for at in reversed(range(start)):
        text = texts[at]
        if is_gap(text) or parser.unit_of(text):
            continue
        if name_score(text) >= OF_A_DATE:
            return at + 1
        if texts.count(text) == 1 and not is_like_data(head[at], head[start], date_position):
            return at + 1 if filled_cells(head[at]) >= filled_cells(head[start]) else start
    return start


def _has_date_name(row: Row) -> bool:
    """Return whether a row has a heading such as `Date`, and does not look like data."""
    has_digits = any(character.isdecimal() for character in "".join(row[:2])[-4:])
    return not has_digits and any(len(t) < 25 and name_score(t) >= OF_A_DATE for t in row)


def _title(sheet: Sheet, parser: DateParser) -> Iterator[Candidate]:
    for row, below in pairwise(sheet.head[:3]):  # a table on the source, above that of its data
        zones = [Column(t, [t], [cell(below, at)]) for at, t in enumerate(row) if ZONE.fullmatch(t)]
        if zones and not any(map(parser.unit_of, below)):
            yield Candidate({}, zones, form="statement")
    if dates := layouts.title_dates(sheet, layouts.undated_layout(sheet.head), parser):
        date, label = dates[0]
        is_stated = SAYS_UPDATED.search(label) or (
            not dates[1:] and (PLAIN_DATE.search(label) or not label.strip("# "))
        )
        weakness = f"takes {date!r} from above the header, which may not be the date of the rows"
        is_sure = is_stated and not SAYS_RENDERED.search(label)
        column = Column(TITLE_COLUMN, ["title"], [date], "" if is_sure else weakness)
        yield Candidate({}, [column], form="statement")
