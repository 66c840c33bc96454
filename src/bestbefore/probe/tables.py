"""Finding a table's layout, its date and its value."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from bestbefore.dates.parser import DateParser
from bestbefore.probe.fields import Guess, best_first, likeness, name_worth
from bestbefore.sources.columns import (
    ColumnName,
    DateColumns,
    Row,
    as_cell,
    cell,
    is_gap,
    key_of,
    position_of,
    whole,
)
from bestbefore.sources.table import layouts
from bestbefore.sources.table.cells import sheets
from bestbefore.sources.table.layouts import Mismatch

_FIGURE = re.compile(r"[-+−(]?[$€£]?\d[\d.,'\s]*(e[-+]?\d+)?[-)%]?( ?\(?[^\W\d]{1,3}\)?)?", re.I)
_MAIN_VALUES = ("value", "obsvalue", "total", "close", "price", "rate", "wert", "valor")
_DAY = re.compile("day|tag|jour|d[ií]a", re.IGNORECASE)
_COUNTERS = re.compile(r"(.*(id|code)|no\.?|day|week|month|quarter|year|.*time)")
_MOST_COLUMNS = 60
_WITHIN_A_YEAR = re.compile(r"month|monat|mes|mois|quarter|qtr|week|period", re.IGNORECASE)


def guess(file: IO[bytes], given: dict[str, Any]) -> Guess:
    """From the sheet with the most dates."""
    spelling = DateParser(format=given.get("date_format"))
    options = [(0, Guess({}))]
    for sheet in sheets(file, given.get("sheet")):
        dates, found = _of_sheet(sheet.head, spelling, given)
        found.settings = ({"sheet": sheet.name} if sheet.name else {}) | found.settings
        options.append((dates, found))
    return max(options, key=lambda option: option[0])[1]


def guess_column(rows: list[dict[str, Any]]) -> Guess:
    """In the result of a query."""
    head = [list(row) for row in rows[:1]] + [list(map(as_cell, r.values())) for r in rows[:200]]
    found = _long(head, DateParser(), {})[1] if rows else Guess({})
    return Guess({n: v for n, v in found.settings.items() if n == "date"}, found.other_dates)


def _of_sheet(head: list[Row], spelling: DateParser, given: dict[str, Any]) -> tuple[int, Guess]:
    """How much data it seems to hold, and how to read that."""
    layout = given.get("layout")
    if layout in (None, "grid") and "value" not in given:
        with suppress(Mismatch):  # then it has another layout
            plan = layouts.grid(head, spelling)
            down = (plan.date.text(row) for row in head[plan.start :] if plan.date)
            years = [*plan.periods.values(), *down]
            if any(spelling.unit_of(text) == "year" for text in years):
                return 12 * len(head), Guess({"layout": "grid"})
    if layout in (None, "wide") and not (given.keys() & {"date", "value"}):
        with suppress(Mismatch):
            plan = layouts.wide(head, spelling)
            below = [cell(row, at) for row in head[plan.start :][:5] for at in plan.periods]
            dates = sum(layouts.is_label(text, spelling) for text in below)
            if layout or (len(plan.periods) > 1 and _are_figures(below) and 2 * dates < len(below)):
                return len(plan.periods) * len(head), Guess({"layout": "wide"})
    return _long(head, spelling, given)


def _long(head: list[Row], spelling: DateParser, given: dict[str, Any]) -> tuple[int, Guess]:
    width = min(max(map(len, head)), _MOST_COLUMNS)
    scores: dict[tuple[int, ...], float] = {}
    starts: dict[tuple[int, ...], int] = {}
    for at in range(width):
        if (start := layouts.first_dated(head, DateColumns([at]), spelling, 0)) is not None:
            for choice in [(at,), *_within_year(at, head[start], _header(head, start, spelling))]:
                starts[choice], scores[choice] = start, _score(choice, head, start, spelling)
    if not (ranked := best_first(scores)):
        return 0, Guess({})
    best, start = ranked[0], starts[ranked[0]]
    header = _header(head, start, spelling)
    others = [_named(choice, header) for choice in ranked[1:] if not set(choice) & set(best)]
    settings = {"date": _named(best, header)}
    figures = [
        at
        for at in range(width)
        if at not in best and _are_figures([cell(row, at) for row in head[start:]])
    ]
    figures = [at for at in figures if not _COUNTERS.fullmatch(key_of(cell(header, at)))]
    main = [at for at in figures if key_of(cell(header, at)) in _MAIN_VALUES]
    value = main[:1] or [at for at in figures if at > max(best)]
    names = [_named((at,), header if cell(header, best[0]) else []) for at in value[:4]]
    if names:
        settings["value"] = names[0]
    weight = (len(head) - start) * (2 if value else 1)
    return weight, Guess(
        settings, [] if "date" in given else others, [] if "value" in given else names[1:]
    )


def _within_year(year: int, row: Row, header: Row) -> Iterator[tuple[int, ...]]:
    """A column of years, with any that could name a time within it: `M03`, or 3 under `Month`."""
    if len(whole(row[year])) != 4:
        return
    days = [at for at, heading in enumerate(header) if _DAY.fullmatch(heading)]
    for at, text in enumerate(row):
        counted = whole(text).isdecimal() and _WITHIN_A_YEAR.search(cell(header, at))
        if at != year and (counted or (text[:1].isalpha() and len(re.findall(r"\d+", text)) < 2)):
            yield from ((year, at), *((year, at, day) for day in days))


def _score(choice: tuple[int, ...], head: list[Row], start: int, spelling: DateParser) -> float:
    header, rows = _header(head, start, spelling), head[start:]
    name, date = cell(header, choice[0]), DateColumns(list(choice), header)
    texts = [date.text(row) for row in rows]
    if len(choice) == 1:
        serials = texts != [cell(row, choice[0]) for row in rows]
        return (
            0
            if serials and name_worth(name) < 2
            else likeness(name, texts, spelling) - choice[0] / 1000
        )
    finer = [text for text in texts if spelling.unit_of(text) not in (None, "year")]
    return 3 + len(choice) / 2 + 0.1 - choice[1] / 1000 if len(finer) > len(texts) / 2 else 0


def _header(head: list[Row], start: int, spelling: DateParser) -> Row:
    """The row above the data, or the one above that if this holds units. None if it is a note."""
    above = head[max(start - 2, 0) : start]
    row = next(filter(_has_date_name, reversed(above)), above[-1] if above else [])
    is_note = len(row) - row.count("") < min(len(head[start]) - head[start].count(""), 2)
    if any(map(spelling.unit_of, row[:2])) or (is_note and not _has_date_name(row)):
        return []
    return row


def _has_date_name(row: Row) -> bool:
    return any(len(text) < 25 and name_worth(text) > 2 for text in row) and not any(
        character.isdecimal() for character in "".join(row[:2])[-4:]
    )


def _named(choice: tuple[int, ...], header: Row) -> Any:
    """By heading, where that finds it; or else by position."""
    names: list[ColumnName] = [
        cell(header, at) if cell(header, at) and position_of(header[at], header) == at else at + 1
        for at in choice
    ]
    return names[0] if len(names) == 1 else names


def _are_figures(cells: list[str]) -> bool:
    filled = [text for text in cells if not is_gap(text)]
    return sum(bool(_FIGURE.fullmatch(text[:60])) for text in filled) > 0.7 * len(filled)
