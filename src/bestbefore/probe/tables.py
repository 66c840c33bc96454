"""Finding a table's layout, date and value, and saying where the evidence is weak."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from bestbefore.data.cells import (
    ColumnName,
    DateCells,
    Row,
    as_cell,
    as_integer,
    cell,
    filled_cells,
    is_day_number,
    is_gap,
    match_key,
    position_of,
)
from bestbefore.dates.moments import DAY
from bestbefore.dates.parser import AmbiguousDate, DateParser
from bestbefore.fetch.answer import Download
from bestbefore.probe.fields import Guess, best_first, date_score, is_date_name, name_score
from bestbefore.sources.table import layouts
from bestbefore.sources.table.layouts import (
    SheetMismatch,
    first_dated_row,
    is_like_data,
    is_period_heading,
)
from bestbefore.sources.table.plain_text import HEAD_ROWS
from bestbefore.sources.table.sheets import sheets

_NEAR_SCORE = 0.5  # less than what a better name or varying dates would add
_FEW_DATES = 3
_PLAIN_DATE_NAME = re.compile(r"dat[eau]|fecha|period|month|week|^day$", re.IGNORECASE)
_NUMBER_ALONE = re.compile(
    r"[-+−(]?[$€£]?\d[\d.,'\s]*(e[-+]?\d+)?[-)%]?( ?\(?[^\W\d]{1,3}\)?)?", re.I
)
_MAIN_VALUES = ("value", "obsvalue", "wert", "valor")  # beside which other figures are no readings
_DAY = re.compile("day|dd|dy|tag|jour|d[ií]a", re.IGNORECASE)
_COUNTERS = re.compile(r"(.*(id|code)|no\.?|day|week|month|quarter|year|.*time)")
_YEAR_AND_MONTH = re.compile("(yy|yyyy) mm", re.IGNORECASE)  # elsewhere, mm is a length
_MAX_COLUMNS = 60  # to stay quick; dates and main values come early
_WITHIN_A_YEAR = re.compile(r"month|monat|mes|mois|quarter|qtr|week|period|^mon?$", re.IGNORECASE)


@dataclass
class Candidate:
    """A choice for `date`: its setting, heading and score, and its dated cells in the first rows.

    `cells` are as written, and `dates` are the same as the date parser gets them.
    """

    setting: Any
    heading: str
    score: float
    cells: list[str]
    dates: list[str]

    def flag(self) -> str:
        names = self.setting if isinstance(self.setting, list) else [self.setting]
        return " ".join(f"--date {name!r}" for name in names)

    def newest_ms(self) -> int:
        """Return the end of the newest date, read day first unless only month first fits."""
        stamps = map(DateParser().read, self.dates)
        pairs = [one if isinstance(one, AmbiguousDate) else (one, one) for one in stamps if one]
        order = 0 if all(pair[0] for pair in pairs) else 1
        return max((stamp.end for pair in pairs if (stamp := pair[order])), default=0)


def about_dates(best: Candidate, others: list[Candidate], rows: int, is_whole: bool) -> list[str]:
    """Return the doubts about the best candidate. `is_whole` says that `rows` are all there are."""
    doubts = []
    rivals = [
        other
        for other in others
        if best.score - other.score < _NEAR_SCORE
        and abs(other.newest_ms() - best.newest_ms()) > DAY
    ]
    if rivals:
        flags = " or ".join(one.flag() for one in (best, *rivals))
        doubts.append(f"Several columns could be the date, and they disagree: choose {flags}.")
    if weakness := _weakness(best, rows, is_whole):
        instead = "".join(f", or else {other.flag()}" for other in others)
        doubts.append(
            f"The column {best.setting!r} {weakness}: if it does date the rows, "
            f"give {best.flag()}{instead}."
        )
    return doubts


def _weakness(column: Candidate, rows: int, is_whole: bool) -> str | None:
    """Return a clause that says why a column may not hold the rows' dates, or None."""
    named, example = name_score(column.heading), column.cells[0]
    has_date_name = named >= 3
    never_varies = len(column.dates) >= _FEW_DATES and len(set(column.dates)) == 1
    if never_varies and (is_whole or not has_date_name):  # a long table may start with one day
        return f"has {example!r} in every row, which may be the time of the export"
    if len(column.dates) < _FEW_DATES and 2 * len(column.dates) < rows and not has_date_name:
        return f"has a date in few rows, such as {example!r}, which may be a note on the file"
    if named < 1:
        return "has the name of a date that says nothing of when a row was added"
    if all(map(is_day_number, column.cells)) and not _PLAIN_DATE_NAME.search(column.heading):
        return f"holds bare numbers such as {example}, which may not be days"
    if named == 1 and all(len(text) == 4 and text.isdecimal() for text in column.dates):
        years = sorted(set(map(int, column.dates)))
        steps = [later - earlier for earlier, later in pairwise(years)]
        if len(set(steps)) > 1 and 2 * steps.count(1) <= len(steps):
            return f"holds bare numbers such as {example}, which may not be years"
    return None


def about_headings(cells: list[str]) -> list[str]:
    """Return the doubts about a wide layout whose periods are written as `cells`."""
    if not all(re.fullmatch(r"[\d.]+", text) and text.count(".") < 2 for text in cells):
        return []
    numbers = list(dict.fromkeys(map(float, cells)))
    in_order = numbers in (sorted(numbers), sorted(numbers, reverse=True))
    if in_order and (len(numbers) >= _FEW_DATES or not is_day_number(cells[0])):
        return []
    return [
        f"The numbers {', '.join(cells[:3])} may be periods that head the columns, or figures: "
        "choose --layout wide or --layout long."
    ]


def guess(download: Download, given: dict[str, Any]) -> Guess:
    """Return the settings for the sheet that seems to hold the most dated data."""
    parser = DateParser(format=given.get("date_format"))
    options = [(0, Guess({}))]
    for sheet in sheets(download, given.get("sheet")):
        dates, found = _guess_sheet(sheet.head, parser, given)
        found.settings = ({"sheet": sheet.name} if sheet.name else {}) | found.settings
        options.append((dates, found))
    return max(options, key=lambda option: option[0])[1]


def guess_column(rows: list[dict[str, Any]]) -> Guess:
    """Return the likeliest `date` among the columns of a query's result."""
    head = [list(row) for row in rows[:1]] + [list(map(as_cell, r.values())) for r in rows[:200]]
    found = _guess_long(head, DateParser(), {})[1] if rows else Guess({})
    settings = {name: value for name, value in found.settings.items() if name == "date"}
    return Guess(settings, found.other_dates, doubts=found.doubts)


def _guess_sheet(head: list[Row], parser: DateParser, given: dict[str, Any]) -> tuple[int, Guess]:
    """Return roughly how many values a sheet holds, and the settings that read them."""
    layout = given.get("layout")
    if layout in (None, "grid") and "value" not in given:
        with suppress(SheetMismatch):  # then it has another layout
            table = layouts.grid_layout(head, parser)
            down = (table.date.text(row) for row in head[table.start :] if table.date)
            years = [*table.periods.values(), *down]
            if any(parser.unit_of(text) == "year" for text in years):
                return 12 * len(head), Guess({"layout": "grid"})
    if layout in (None, "wide") and not (given.keys() & {"date", "value"}):
        with suppress(SheetMismatch):
            table = layouts.wide_layout(head, parser)
            weight = len(table.periods) * len(head)
            if layout:
                return weight, Guess({"layout": "wide"})
            if _has_figures_under_periods(head, table, parser):
                if _has_dates_down(head[table.start :], parser):
                    return _guess_with_dates_both_ways(head, table, parser, given)
                written = [cell(table.headings, at) or text for at, text in table.periods.items()]
                return weight, Guess({"layout": "wide"}, doubts=about_headings(written))
    return _guess_long(head, parser, given)


def _has_figures_under_periods(head: list[Row], table: layouts.Layout, parser: DateParser) -> bool:
    """Return whether a layout has several different periods, with figures and no dates below."""
    below = [cell(row, at) for row in _past_subheadings(head, table)[:5] for at in table.periods]
    dates = sum(is_period_heading(text, parser) for text in below)
    is_varied = len(set(table.periods.values())) > 1
    return is_varied and _are_figures(below) and 2 * dates < len(below)


def _past_subheadings(head: list[Row], table: layouts.Layout) -> list[Row]:
    """Return the rows below a wide header, without the first if it has words under the periods."""
    rows = head[table.start :]
    if len(rows) > 1 and all(cell(rows[0], at)[:1].isalpha() for at in table.periods):
        return rows[1:]
    return rows


def _has_dates_down(rows: list[Row], parser: DateParser) -> bool:
    """Return whether most rows start with a date, which a code of four digits is not."""
    dates = {row[0] for row in rows if not row[0].isdecimal() and parser.unit_of(row[0])}
    return len(dates) > max(len(rows) / 2, 1)


def _guess_with_dates_both_ways(
    head: list[Row], wide: layouts.Layout, parser: DateParser, given: dict[str, Any]
) -> tuple[int, Guess]:
    """Return a long layout; in doubt if the dates across are the row right above the data."""
    weight, found = _guess_long(head, parser, given)
    if parser.unit_of(head[wide.start][0]):
        found.doubts.append(
            "There are dates both down the first column and across the headings: "
            "choose --date 1 or --layout wide."
        )
    return weight, found


def _guess_long(head: list[Row], parser: DateParser, given: dict[str, Any]) -> tuple[int, Guess]:
    """Return the same as `_guess_sheet`, for a table with a date in each row."""
    width = min(max(map(len, head)), _MAX_COLUMNS)
    scores: dict[tuple[int, ...], float] = {}
    starts: dict[int, int] = {}  # by the first column of a choice, as are the headers
    headers: dict[int, Row] = {}
    for at in range(width):
        if (start := first_dated_row(head, DateCells([at]), parser)) is not None:
            header = _header(head, start, at, parser)
            starts[at], headers[at] = start, header
            joined = [*_within_year(at, head[start], header), *_unheaded(at, head[start:], header)]
            for choice in [(at,), *joined]:
                scores[choice] = _score(choice, header, head[start:], parser)
    if not (ranked := best_first(scores)):
        return 0, Guess({})
    best = ranked[0]
    start, header = starts[best[0]], headers[best[0]]
    others = [choice for choice in ranked[1:] if not set(choice) & set(best)]
    settings = {"date": _named(best, header)}
    rest = (at for at in range(width) if at not in best)
    figures = [at for at in rest if _are_figures([cell(row, at) for row in head[start:]])]
    figures = [at for at in figures if not _COUNTERS.fullmatch(match_key(cell(header, at)))]
    main = [at for at in figures if match_key(cell(header, at)) in _MAIN_VALUES]
    value = main[:1] or [at for at in figures if at > max(best)]
    named_by = layouts.headed(head, header) if cell(header, best[0]) else []
    if len(value) == 1:
        settings["value"] = _named((value[0],), named_by)
    elif value and len(value) + len(best) < max(map(len, head[start:])):  # else any cell counts
        settings["value"] = _named(tuple(value), named_by)
    weight, found = (len(head) - start) * (2 if value else 1), Guess(settings)
    if "date" not in given:
        found.other_dates = [_named(choice, header) for choice in others]
        chosen, *rivals = (
            _candidate(choice, header, head[starts[choice[0]] :], scores[choice], parser)
            for choice in (best, *others)
        )
        found.doubts = about_dates(chosen, rivals, len(head) - 1, len(head) < HEAD_ROWS)
    return weight, found


def _candidate(
    choice: tuple[int, ...], header: Row, rows: list[Row], score: float, parser: DateParser
) -> Candidate:
    date = DateCells(list(choice), header)
    dated = [(row, text) for row in rows if parser.unit_of(text := date.text(row))]
    cells, dates = [cell(row, choice[0]) for row, _ in dated], [text for _, text in dated]
    return Candidate(_named(choice, header), cell(header, choice[0]), score, cells, dates)


def _within_year(year: int, row: Row, header: Row) -> Iterator[tuple[int, ...]]:
    """Yield a column of years joined to each that could refine it: `M03`, or 3 under `Month`."""
    if len(as_integer(row[year])) != 4:
        return
    days = [at for at, heading in enumerate(header) if _DAY.fullmatch(heading)]
    for at, text in enumerate(row):
        is_month = at == year + 1 and _YEAR_AND_MONTH.fullmatch(" ".join(header[year : at + 1]))
        is_named = is_month or _WITHIN_A_YEAR.search(cell(header, at))
        counted = as_integer(text).isdecimal() and is_named
        if at != year and (counted or (text[:1].isalpha() and len(re.findall(r"\d+", text)) < 2)):
            yield from ((year, at), *((year, at, day) for day in days))


def _unheaded(year: int, rows: list[Row], header: Row) -> Iterator[tuple[int, ...]]:
    """Yield a column of years with the month and day that follow it, where none has a heading."""
    if len(rows[0][year]) != 4 or cell(header, year) or cell(header, year + 1):
        return
    for last, largest, least_largest in ((year + 1, 12, 5), (year + 2, 31, 13)):
        repeats = len({tuple(row[year:last]) for row in rows}) < len(rows) / 2
        texts = {cell(row, last) for row in rows}
        if not (repeats and all(text.isdecimal() and len(text) < 3 for text in texts)):
            return
        if not least_largest <= max(map(int, texts)) <= largest:  # 1 to 4 may be quarters
            return
        yield tuple(range(year, last + 1))


def _score(choice: tuple[int, ...], header: Row, rows: list[Row], parser: DateParser) -> float:
    """Return how well these columns together would serve as the date; 0 if not at all."""
    name, date = cell(header, choice[0]), DateCells(list(choice), header)
    texts = [date.text(row) for row in rows]
    if len(choice) == 1:
        serials = any(is_day_number(cell(row, choice[0])) for row in rows)
        if serials and name_score(name) < 2:  # five digits are a date only under a date's name
            return 0
        return date_score(name, texts, parser) - choice[0] / 1000  # of equals, the leftmost
    finer = [text for text in texts if parser.unit_of(text) not in (None, "year")]
    return 3 + len(choice) / 2 + 0.1 - choice[1] / 1000 if len(finer) > len(texts) / 2 else 0


def _header(head: list[Row], start: int, date_position: int, parser: DateParser) -> Row:
    """Return the row above the data, or the one above that if it holds units; [] for a note."""
    top = _top_of_data(head, start, date_position, parser)
    above = head[max(top - 2, 0) : top]
    row = next(filter(_has_date_name, reversed(above)), above[-1] if above else [])
    is_note = filled_cells(row) < min(filled_cells(head[start]), 2)
    if any(map(parser.unit_of, row[:2])) or (is_note and not _has_date_name(row)):
        return []
    return row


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
        if is_date_name(text):
            return at + 1
        if texts.count(text) == 1 and not is_like_data(head[at], head[start], date_position):
            return at + 1 if filled_cells(head[at]) >= filled_cells(head[start]) else start
    return start


def _has_date_name(row: Row) -> bool:
    """Return whether a row has a heading such as `Date`, and does not look like data."""
    has_digits = any(character.isdecimal() for character in "".join(row[:2])[-4:])
    return not has_digits and any(len(text) < 25 and is_date_name(text) for text in row)


def _named(choice: tuple[int, ...], header: Row) -> Any:
    """Return columns as a setting names them: by heading, or else by position from 1."""
    names: list[ColumnName] = [
        cell(header, at) if cell(header, at) and position_of(header[at], header) == at else at + 1
        for at in choice
    ]
    return names[0] if len(names) == 1 else names


def _are_figures(cells: list[str]) -> bool:
    """Return whether over 70% of the cells that are not gaps are numbers."""
    filled = [text for text in cells if not is_gap(text)]
    return sum(bool(_NUMBER_ALONE.fullmatch(text[:60])) for text in filled) > 0.7 * len(filled)
