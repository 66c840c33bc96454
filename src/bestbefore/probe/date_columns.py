"""How columns spell a date: in parts, in bare digits, with the day or the month first."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from bestbefore.data.cells import DateCells, is_gap
from bestbefore.dates.moments import DAY, from_ms
from bestbefore.dates.parser import UNITS_BY_SIZE, AmbiguousDate, DateParser, formats_for
from bestbefore.dates.parts import (
    CLOCK,
    HOURS,
    NAMES_A_DAY_OF_THE_YEAR,
    NAMES_HOURS_AND_MINUTES,
    digits_of_times,
)
from bestbefore.probe import checks, names
from bestbefore.probe.candidates import Candidate, Column

TRIED_FIRST = 12  # distinct cells; a column with no date among them is passed over
# By the unit of a date so far: the headings of numbers that refine it, and the largest such.
_NUMBERED_PARTS = {
    "year": (r".*(month|monat|quarter|qtr|week|woche|period|seas).*|mes|mois|m[mon]?n?|q|kw", 53),
    "month": (r"day|dd|dy|d|tag|jour|d[ií]a|day.?of.?month", 31),
    "day": (r"hh?(\.h)?|hr|he|hour(.?(end|beg|start|of).*)?|stunde|heure|hora|ora|uur", 24),
    "instant": (r"mm|mn|min|minutes?", 59),
}
_SIX_DIGITS = r"(?!(19|20)\d\d(0\d|1[0-2]))\d{6}"  # but no year and month
_EIGHT_DIGITS = r"\d{4}(19|20)\d\d"
# Digits that are read wrongly, or not at all, without a format; and the heading that each needs.
_DIGITS = (
    (r"(19|20)\d{8}", "%Y%m%d%H", ""),
    (r"(19|20)\d{4}", "%G%V", "week|wk|ww"),
    (r"(19|20)\d{5}", "%Y%j", "da[ty]|doy|ddd"),
    (_SIX_DIGITS, "%y%m%d", "dat[eu]|yymmdd"),
    (_SIX_DIGITS, "%d%m%y", "dat[eu]|ddmm"),
    (_SIX_DIGITS, "%m%d%y", "date|^mmdd"),
    (_EIGHT_DIGITS, "%m%d%Y", "date|^mmdd"),
    (_EIGHT_DIGITS, "%d%m%Y", "dat[eau]|fecha|ddmm"),
)


def date_texts(columns: Sequence[Column], parser: DateParser) -> list[str]:
    """Return each row's date as a run would read it from these columns."""
    cells = DateCells.for_format([one.heading for one in columns], parser.format)
    rows = list(zip(*(one.cells for one in columns), strict=False))
    return cells.joined_texts(rows) if columns[1:] else [cells.single_text(c) for (c,) in rows]


def spellings_of(column: Column) -> list[dict[str, Any]]:
    """Return each `date_format` or `period` that fits a column of codes."""
    cells, found = {cell for cell in column.cells if not is_gap(cell)}, []
    weeks = {cell[-2:] for cell in cells if re.fullmatch(r"\d{4}KW\d\d", cell)}
    if weeks == {"01", "02", "03", "04"}:  # Dutch quarters, and no German weeks
        return [{"period": "quarter"}]
    for form, date_format, heading in _DIGITS if cells else ():
        is_long = len(cells) > 60 and "V" not in date_format
        is_told = is_long or re.search(heading, column.heading, re.IGNORECASE)
        fits = is_told and all(re.fullmatch(form, cell) for cell in cells)
        if fits and all(map(DateParser(format=date_format).unit_of, cells)):
            found.append({"date_format": date_format})
    return found


def next_part(used: list[Column], candidate: Candidate, parser: DateParser) -> Column | None:
    """Return the column that makes a date finer, or gives its zone: the nearest on its right."""
    texts, at = date_texts(used, parser), candidate.columns.index(used[-1])
    unit = checks.unit_of(texts, parser, midnight_is_a_day=not used[1:])
    dated = sum(map(bool, map(parser.unit_of, texts)))
    for part in (*candidate.columns[at + 1 :], *reversed(candidate.columns[:at])):
        cells = {cell for cell in part.cells if not is_gap(cell)}
        if part in used or not cells or part.words[:-2] != used[0].words[:-2]:
            continue
        is_next = candidate.columns[at + 1 : at + 2] == [part]
        if unit == "instant" and (
            names.ZONE.fullmatch(part.heading) or part.heading.lower() == "zone"
        ):
            joined = date_texts([*used, part], parser)
            if not parser.finds_zones_in(texts) and parser.finds_zones_in(joined):
                return part
        elif _may_refine(unit, used, part, cells, is_next):
            joined = date_texts([*used, part], parser)
            if not any(map(parser.unit_of, joined[:TRIED_FIRST])):
                continue
            units = list(map(parser.unit_of, joined))
            finer = UNITS_BY_SIZE[: max(UNITS_BY_SIZE.index(unit), 1)]
            least = 0.5 if unit == "year" else 0.98  # a year's figure may stand among its months
            if sum(one in finer for one in units) > least * dated:
                return part
    return None


def _may_refine(
    unit: str, used: list[Column], part: Column, cells: set[str], is_next: bool
) -> bool:
    headings, largest = _NUMBERED_PARTS.get(unit, ("(?!)", 0))
    is_named = bool(re.fullmatch(headings, part.heading, re.IGNORECASE))
    is_a_time = unit == "day" and names.is_time_of(part.heading, used[0].heading)
    if not all(re.fullmatch(r"\d{1,6}(\.\d+)?", cell) for cell in cells):
        if unit == "day" and is_named and all(map(HOURS.fullmatch, cells)):
            return True
        if unit == "day":
            return (is_a_time or (is_next and not part.heading)) and any(map(CLOCK.search, cells))
        are_names = all(re.fullmatch(r"\D+\d{0,2}|\d\d?\D+", cell) for cell in cells)
        return unit == "year" and are_names and (is_named or _are_parts_of_a_year(frozenset(cells)))
    most = max(map(float, cells))
    if unit == "instant":  # minutes follow an hour that has none
        return is_named and is_next and most <= largest and max(map(len, used[-1].cells)) < 3
    if unit == "year" and NAMES_A_DAY_OF_THE_YEAR.search(part.heading):
        return True
    if is_a_time and (
        NAMES_HOURS_AND_MINUTES.search(part.heading)
        or min(map(len, cells)) > 2
        or digits_of_times(zip(used[0].cells, part.cells, strict=False))
    ):
        return True
    if not (part.heading or used[0].heading):  # then only its place and range tell
        repeats = len(set(zip(*(one.cells for one in used), strict=False))) < len(part.cells) / 2
        largest = 12 if unit == "year" else largest
        return is_next and repeats and largest / 2.5 < most <= largest  # 1 to 4 may be quarters
    return is_named and most <= largest and (is_next or part.heading.lower() not in ("mm", "m"))


@lru_cache(maxsize=512)
def _are_parts_of_a_year(cells: frozenset[str]) -> bool:
    """Return whether over two are such as `Mar` or `Q1`. A lone `X` is no October."""
    units = (DateParser().unit_of(f"2000 {cell}") for cell in cells)
    return sum(unit not in (None, "year") for unit in units) > max(2, len(cells) / 2)


def formats_of(texts: list[str], parser: DateParser) -> Sequence[str]:
    """Return the formats that dates such as `03/04/2024` may have; just one if they show it.

    With dots the day comes first, unless the time is written as in America. So it does, or the
    month, if that gives three days in a row; unless the other order gives the first days of months.
    """
    if not (example := next(filter(re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d").match, texts), None)):
        return ()
    formats = formats_for(example.split()[0])
    if "." in example[:3] and not re.search(r"(?i)[\d ]([ap]m|[ecmp][sdp]t)\b", example):
        return formats[:1]
    read = (one for one in map(parser.read, texts) if one)  # 03/03 is the same in both orders
    pairs = (one if isinstance(one, AmbiguousDate) else (one, one) for one in read)
    both = list(filter(all, pairs))
    for order in (0, 1):
        days, others = (
            sorted({stamp.start // DAY for one in both if (stamp := one[at])})
            for at in (order, 1 - order)
        )
        steps = "".join("+" if later - day == 1 else " " for day, later in pairwise(days))
        if "++" in steps and any(from_ms(day * DAY).day != 1 for day in others):
            return [formats[order]]
    return formats
