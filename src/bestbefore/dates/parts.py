"""A date that is spread over several cells: a year and a week, or a day, an hour and a zone."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, timedelta

from bestbefore.dates.daytime import has_range_of_times

NAMES_A_DAY_OF_THE_YEAR = re.compile(r"doy|day.?of.?(the.)?year|year.?day|jday|julian", re.I)
NAMES_HOURS_AND_MINUTES = re.compile("h+mm", re.IGNORECASE)
CLOCK = re.compile(r"\d\d?[:h]\d\d(?:\D.{0,20})?")
HOURS = re.compile(r"([01]?\d|2[0-3]) ?[-–] ?(?:[01]?\d|2[0-4])")  # as in `23-24`

_NUMBERED = {"Q": re.compile(r"quarter|qtr|^q$", re.I), "W": re.compile(r"week|woche|^kw$", re.I)}
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)?)?")
_A_DAY = re.compile(r"\d+\D+\d+\D+\d+.*|\d\d?\W*[^\W\d]{3,}\W*\d{2,4}|.*[^\W\d]\W+\d\d?\W+\d{4}")
_A_MONTH = re.compile(r"\d{4}\W+\w+|\w+\W+\d{4}")
MIDNIGHT = re.compile(r"[T ]00:00(:00(\.0+)?)?$")
_UNPADDED_TIME = re.compile(r"[1-9]([0-5]\d){1,2}")
_NUMBER = re.compile(r"\d{1,6}|\d\d?\.\d+")
_ZONE_NAME = re.compile(r"[A-Za-z]+(/[\w+-]+)+")


def joined_as_written(pieces: Sequence[str], headings: Sequence[str]) -> str:
    """Return the pieces with spaces between them, or dashes if all are numbers: `2024-Q3`."""
    if not (pieces[1:] and all(piece.isdecimal() for piece in pieces)):
        return " ".join(pieces)
    mark = next((mark for mark, words in _NUMBERED.items() if words.search(headings[1])), "")
    return f"{pieces[0]}-{mark}{'-'.join(pieces[1:])}"


def joined(pieces: Sequence[str], headings: Sequence[str], digits: int) -> str:
    """Return one text for a date's pieces, which run from the year or the day down to the zone.

    `digits` is what `digits_of_times` has found in its columns.
    """
    first, rest = _spelled_out(pieces[0]), list(pieces[1:])
    used = 1 if _A_DAY.fullmatch(first) else 2 if _A_MONTH.fullmatch(first) else 3
    if used == 3 and NAMES_A_DAY_OF_THE_YEAR.search(headings[1]):
        day, used = _day_of_the_year(first, rest[0]), 2
    else:
        used = next((at for at in range(1, used) if ":" in "".join(rest[at - 1 : at])), used)
        day = joined_as_written([first, *rest[: used - 1]], headings)
    if not (rest := rest[used - 1 :]):
        return day
    if hours := HOURS.fullmatch(rest[0]):
        rest[0] = hours[1]
    if CLOCK.fullmatch(clock := rest[0].removeprefix("1899-12-30T")):  # a spreadsheet's day 0
        is_range = has_range_of_times(clock := re.sub(" ?[-–] ?", "-", clock)) or "-00:00" in clock
        day, rest[0] = MIDNIGHT.sub("", day), clock.partition("-")[0] if is_range else clock
    elif numbers := [piece for piece in rest[:3] if _NUMBER.fullmatch(piece)]:
        clock = _clock(numbers, headings[used], digits)
        day, rest[: len(numbers)] = MIDNIGHT.sub("", day), [clock]
    return " ".join([day, *(f"[{one}]" if _ZONE_NAME.fullmatch(one) else one for one in rest)])


def _spelled_out(text: str) -> str:
    """Return `20240705` as `2024-07-05`, and so on."""
    if not (found := _COMPACT.fullmatch(text)):
        return text
    year, month, day, hour, minute, second = found.groups()
    return f"{year}-{month}-{day}" + (f" {hour}:{minute}:{second or '00'}" if hour else "")


def digits_of_times(rows: Iterable[Sequence[str]]) -> int:
    """Return 4 or 6 if dated rows end in times of so many digits without leading zeros; else 0.

    It takes two such as `930` and `945`, since one may stand for a missing hour.
    """
    times = ((row[0], row[-1].removesuffix(".0")) for row in rows)
    ends = {time for day, time in times if len(time) in (3, 5) and re.search(r"\d", day)}
    lengths = Counter(map(len, filter(_UNPADDED_TIME.fullmatch, ends)))
    return max((length + 1 for length, count in lengths.items() if count > 1), default=0)


def _day_of_the_year(year: str, number: str) -> str:
    if not (re.fullmatch(r"[12]\d{3} \d{1,3}", text := f"{year} {number}") and int(number)):
        return text
    day = date(int(year), 1, 1) + timedelta(days=int(number) - 1)
    return day.isoformat() if day.year == int(year) else text


def _clock(numbers: list[str], heading: str, digits: int) -> str:
    """Return a time from an hour and what follows it; or from `9.5`, `9.30`, `930` or `093015`.

    In a column of times with four `digits`, `15` is a quarter past midnight.
    """
    first = numbers[0]
    digits = max(len(first), 0 if numbers[1:] else digits)
    if re.fullmatch(r"\d\d?\.[0-5]\d", first) and not re.search(r"h\._?\w|dec", heading, re.I):
        numbers = first.split(".")
    elif "." in first:
        numbers = list(map(str, divmod(round(60 * float(first)), 60)))
    elif digits > 2 or NAMES_HOURS_AND_MINUTES.search(heading):
        has_seconds = digits > 4 or "ss" in heading.lower()
        numbers = re.findall("..", first.zfill(6 if has_seconds else 4))
    return ":".join(number.zfill(2) for number in [*numbers, "0"][: max(len(numbers), 2)])
