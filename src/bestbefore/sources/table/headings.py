"""The periods that head a wide table's columns, in one row or in two."""

import re
from itertools import pairwise

from bestbefore.data.cells import DateCells, Row, as_integer, cell, is_day_number, is_figure
from bestbefore.dates.parser import DateParser, read_date

SPLIT_YEAR = re.compile(r"(\d{4})[-/–]\d\d(?:\d\d)?")
_ROMAN_NUMERALS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")
_LONGEST_WEEKEND_DAYS = 5  # from one business day to the next, over Easter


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
    lengths = (
        (0, _LONGEST_WEEKEND_DAYS),
        (7, 7),
        (14, 14),
        (28, 31),
        (89, 92),
        (181, 184),
        (365, 366),
    )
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
    return {
        at: t for at, t in texts.items() if unit_of(f"2000 {t}") in ("month", "quarter", "half")
    }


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
