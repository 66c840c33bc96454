"""The checks that a guessed date must pass. Each returns a clause on what is wrong, or ""."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from bestbefore.data import arrays
from bestbefore.data.cells import is_day_number, is_gap
from bestbefore.data.series import SeriesTable
from bestbefore.dates.parser import DateParser
from bestbefore.dates.parts import CLOCK, MIDNIGHT
from bestbefore.dates.words import clipped
from bestbefore.probe import names
from bestbefore.probe.candidates import Candidate, Choice, Column
from bestbefore.probe.names import name_score
from bestbefore.probe.readings import has_figures
from bestbefore.sources.table.plain_text import HEAD_ROWS

_FEW_DATES = 3
_LEFT_OVER = {  # by the unit of a date, the headings of what would make it finer
    "year": r"(.*[\W_])?(month|week|quarter|qtr|seas(on)?|period|semester|day|doy|mes|mois|monat)",
    "month": r"day|week",
    "week": r"day|weekday",
    "day": r"(.*[\W_])?(time|hour|hr|period|interval)([\W_]?(end|beginn?|start)(ing)?)?",
}
_LOOKS_LIKE_A_DATE = re.compile(
    r"\W*(\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}(?![.\d])|(19|20)\d\d\D).{0,20}"
)
_AN_HOUR = re.compile(r"\D{0,6}(\d\d?)(:00|h)?", re.IGNORECASE)
_A_STEP = re.compile(r"PT?\d+[YMWDH]")
_ROUND_TIME = re.compile(r"[T ]\d\d?:\d[05](?::00(?:\.0+)?)?(?![\d:.])")
_EPOCH_OR_DIGITS_OF_A_DAY = re.compile(r"(9|1\d|20)\d{8}(\d{3})*(\.\d+)?|(19|20)\d\d[01]\d{1,9}")


def unit_of(texts: Sequence[str], parser: DateParser, *, midnight_is_a_day: bool = False) -> str:
    """Return what most of some dates stand for."""
    units = Counter(filter(None, map(parser.unit_of, texts)))
    if midnight_is_a_day and all(map(MIDNIGHT.search, filter(None, texts))):
        return "day"
    return units.most_common(1)[0][0] if units else "instant"


def weakness(choice: Choice, parser: DateParser, given: dict[str, Any]) -> str:
    """Does its name, its form or its place speak against it? Is a part of it left over?"""
    column, dates = choice.columns[0], list(filter(parser.unit_of, choice.texts))
    if column.weakness or choice.candidate.form == "statement" or column.name is None:
        return column.weakness
    example = next(c for c in column.cells if not is_gap(c))
    if choice.name_score == names.OF_THE_ANSWER:
        return "may say when the answer was made, not how old its content is"
    if not choice.columns[1:] and _are_bare_numbers(choice.name, column, dates):
        return f"holds bare numbers such as {example}, which may be no dates"
    if choice.score <= names.UNLIKELY:
        return "has a name, or a place, that says nothing of when a row was added"
    if (
        len(dates) < min(_FEW_DATES, choice.candidate.rows / 2)
        and choice.name_score < names.OF_A_DATE
    ):
        return f"has a date in few rows, such as {example!r}, which may be a note on the file"
    if (where := _where_it_is_one_stamp(choice, dates)) and _may_be_of_the_answer(choice, dates[0]):
        return f"is {where}, so it may say when the answer was made, not how old its content is"
    return _left_over(choice, unit_of(choice.texts, parser)) or _zone_left_over(choice, given)


def _are_bare_numbers(name: str, column: Column, dates: list[str]) -> bool:
    cells = [cell for cell in column.cells if not is_gap(cell)]
    if names.PLAIN_DATE.search(name) or not all(re.fullmatch(r"\d+(\.\d+)?", c) for c in cells):
        return False
    if all(len(text) == 4 for text in dates):
        steps = [later - year for year, later in pairwise(sorted(set(map(int, dates))))]
        return len(set(steps)) > 1 and 2 * steps.count(1) <= len(steps)
    are_times = 2 * sum(map(bool, map(_EPOCH_OR_DIGITS_OF_A_DAY.fullmatch, cells))) >= len(cells)
    return all(map(is_day_number, cells)) or not are_times


def _where_it_is_one_stamp(choice: Choice, dates: list[str]) -> str:
    if choice.candidate.form != "list":
        return "one date for the whole document"
    is_whole = choice.candidate.rows < HEAD_ROWS - 1  # a long table may start with one day
    is_one = len(dates) >= _FEW_DATES and len({date[:16] for date in dates}) == 1
    is_doubted = is_whole or choice.name_score < names.OF_A_DATE
    return "the same in every row" if is_one and is_doubted else ""


def _may_be_of_the_answer(choice: Choice, date: str) -> bool:
    """A lone reading's time is its own. So is a round time beside figures, and a plain day."""
    name, form = choice.name, choice.candidate.form
    has_time = bool(re.search(r"\d:\d\d|^\d{10}", date))
    is_a_reading = has_figures(choice)
    if (
        choice.name_score >= names.OF_CONTENT
        or choice.columns[1:]
        or (form == "object" and is_a_reading)
    ):
        return False
    if not has_time:
        is_plain = form != "list" or names.PLAIN_DATE.search(name)
        return bool(names.STAMP.search(name)) or not is_plain
    is_round = _ROUND_TIME.search(date) or (date.isdecimal() and int(date[:10]) % 300 == 0)
    return not (
        form == "list" and is_a_reading and is_round and choice.name_score != names.OF_A_CHANGE
    )


def _left_over(choice: Choice, unit: str) -> str:
    hours = (_AN_HOUR.fullmatch(one.heading) for one in choice.candidate.columns)
    if unit == "day" and {int(hour[1]) for hour in hours if hour} >= set(range(1, 24)):
        return "may be only a part of the date, as hours head the columns"
    for column in choice.candidate.columns:
        cells = {cell for cell in column.cells if not is_gap(cell)}
        if column.heading.lower() == "resolution" and any(map(_A_STEP.fullmatch, cells)):
            return f"may be only a part of the date: the start of points {min(cells)} apart"
        is_time = unit == "day" and names.is_time_of(column.heading, choice.columns[0].heading)
        is_time &= not cells <= {"00:00", "00:00:00"}
        is_part = (cells if is_time else len(cells) > 1) and all(len(cell) <= 11 for cell in cells)
        is_named = re.fullmatch(_LEFT_OVER.get(unit, "(?!)"), column.heading, re.IGNORECASE)
        is_clock = (
            unit == "day"
            and all(map(CLOCK.fullmatch, cells))
            and name_score(column.heading) >= names.SILENT
        )
        if is_part and (is_named or is_clock or is_time) and column not in choice.columns:
            return f"may be only a part of the date, beside {clipped(str(column.name))}"
    return ""


def _zone_left_over(choice: Choice, given: dict[str, Any]) -> str:
    zones = [one for one in choice.candidate.columns if names.ZONE.fullmatch(one.heading)]
    is_known = choice.is_placed or "timezone" in choice.settings | given
    if zones and choice.has_times and not is_known:
        return f"may be in the zone of {zones[0].name}; give --timezone"
    return ""


def unread_dates(best: Choice, candidates: list[Candidate], parser: DateParser) -> str:
    """Is there a column that looks like dates, and that we could not read?"""
    is_strong = best.candidate.form == "list" and best.score > names.OF_A_DATE + 0.5
    for candidate in candidates:
        for column in candidate.columns if candidate.form == "list" and not is_strong else ():
            cells = [cell for cell in column.cells if not is_gap(cell)]
            is_named = name_score(column.heading) >= names.OF_A_DATE
            looks_so = sum(
                bool(_LOOKS_LIKE_A_DATE.fullmatch(cell) or (is_named and CLOCK.search(cell)))
                for cell in cells
            )
            is_used = candidate is best.candidate and column in best.columns
            if 2 * looks_so > len(cells) > 1 and not (is_used or any(map(parser.unit_of, cells))):
                return (
                    f"stands beside {clipped(str(column.name))}, whose {cells[0]!r} we cannot read"
                )
    return ""


def repeated_rows(table: SeriesTable | None, unit: str | None) -> str:
    """Do the date and the series tell the rows apart? Events may share a day, but not evenly."""
    if not table or table.dates is None or unit == "instant" or not table.figures:
        return ""
    sizes = Counter(arrays.tally(table.dates.drop_null()).values())
    rows, dates = sizes.most_common(1)[0]
    if 3 * table.repeats > table.count and 2 * dates > sizes.total() > 1:
        return f"has {rows:,} rows for each date that nothing tells apart, so a part may be missing"
    return ""
