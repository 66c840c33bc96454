"""Where a table's evidence for a date column or a layout is weak, and which flag settles it."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from bestbefore.dates.moments import DAY
from bestbefore.dates.parser import AmbiguousDate, DateParser
from bestbefore.probe.fields import name_score
from bestbefore.sources.columns import is_day_number

_NEAR_SCORE = 0.5  # less than what a better name or varying dates would add
_FEW_DATES = 3
_PLAIN_DATE_NAME = re.compile(r"dat[eau]|fecha|period|month|week|^day$", re.IGNORECASE)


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
