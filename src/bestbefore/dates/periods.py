"""The names that statistics give to weeks, months, quarters, half-years and years."""

import re
from datetime import UTC, datetime, tzinfo

from bestbefore.dates.spelling import WORD, month_in
from bestbefore.dates.stamp import MONTHS_IN, ParsedDate, Unit, full_year
from bestbefore.errors import ConfigError, nearest

_SETTINGS: tuple[Unit, ...] = ("day", "week", "month", "quarter", "half", "year")
_MARKERS: dict[str, Unit] = {
    **dict.fromkeys(("w", "wk", "week", "kw"), "week"),
    **dict.fromkeys(("m", "month"), "month"),
    **dict.fromkeys(("q", "qtr", "quarter", "quartal", "k", "t", "trimestre"), "quarter"),
    **dict.fromkeys(("h", "s", "half", "semester"), "half"),
}

# As in `2022 (P)`, `2015 [YR2015]`, `2024*` and `2024 Q3 p`: provisional, estimated, revised.
_FLAG = re.compile(r"(?: ?(?:\([^()]{1,15}\)|\[[^\[\]]{1,15}\]|\*)| [per]|(?<=\d)[per])+$")
_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_GAP = r"[-/._, ]{0,2}"
_MARK = rf"(?P<mark>{'|'.join(_MARKERS)})"
_NTH = rf"(?P<n>\d\d?)(?:st|nd|rd|th)?{_GAP}{_MARK}"
_NUMBERED = (  # compiled when first needed, which for most commands is never
    rf"{_YEAR}{_GAP}{_MARK}{_GAP}(?P<n>\d\d?)(?:[-d](?P<day>\d\d?))?",
    rf"{_YEAR}[-/ ]{_NTH}",
    rf"{_MARK}{_GAP}(?P<n>\d\d?)[-/._, ]{{1,2}}{_YEAR}",
    rf"{_NTH}(?: of)?{_GAP}{_YEAR}",
    r"(?P<mark>[qh])(?P<n>\d)(?:[- ]|\ ?['’])(?P<year>\d\d)",
    r"(?P<n>\d)(?P<mark>[qh])(?P<year>\d\d)",
    rf"{_YEAR}[-/._] ?(?P<n>0?[1-9]|1[0-2])-?",
    rf"(?P<n>\d\d?)[-/.]{_YEAR}",
)
# A split year such as 2023/24 ends at a time that it does not give, so its first year counts.
_WHOLE_YEAR = re.compile(rf"(?:yr?|cy|fy)? ?{_YEAR}(?:[-/–](?P<next>\d\d|\d{{4}})|-?a1?|-)?")
_SHORT_YEAR = re.compile(r"(?P<name>[^\W\d]+)\.?(?:-| ?['’])(?P<year>\d\d)")


def read_period(text: str, zone: tzinfo = UTC) -> ParsedDate | None:
    """Return the period that lower-case text names, or None.

    Raise ValueError for one such as a thirteenth month.
    """
    text = _FLAG.sub("", text)
    if found := _WHOLE_YEAR.fullmatch(text):
        year = int(found["year"])
        following = found["next"] or str(year + 1)
        if following == str(year + 1) or 12 < int(following) == (year + 1) % 100:
            return ParsedDate(datetime(year, 1, 1), "year")
    for pattern in _NUMBERED:
        if found := re.fullmatch(pattern, text):
            return _numbered(found.groupdict())
    return _named_month(text, zone)


def _numbered(found: dict[str, str]) -> ParsedDate | None:
    """Return the period from the groups of one of the `_NUMBERED` patterns."""
    unit, day = _MARKERS[found.get("mark", "m")], int(found.get("day") or 0)
    year, number = full_year(found["year"]), int(found["n"])
    if unit == "week":
        start = datetime.fromisocalendar(year, number, day or 1)
    else:
        start = datetime(year, (number - 1) * MONTHS_IN[unit] + 1, day or 1)
    return ParsedDate(start, "day" if day else unit)


def _named_month(text: str, zone: tzinfo) -> ParsedDate | None:
    """Return the month of `Jul 2024`, `2024 JUL` or `Jul-24`; of `May-Jul 2024`, the last."""
    numbers, words = re.findall(r"\d+", text), WORD.findall(text)
    if len(numbers) != 1 or not (len(numbers[0]) == 4 or _SHORT_YEAR.fullmatch(text)):
        return None
    ends = [month_in(word, zone) or 0 for word in words]
    month = month_in(text, zone)
    if len(ends) == 2 and all(ends):  # a range, though `mar` is also a Tuesday
        month = ends[1] if ends[1] > ends[0] else None
    return ParsedDate(datetime(full_year(numbers[0]), month, 1), "month") if month else None


def period_name(given: str) -> Unit:
    """Return the unit that the setting `period` names, or raise ConfigError."""
    name = given.strip().lower()
    for unit in _SETTINGS:
        if name in (unit, f"{unit}s", f"{unit}ly"):
            return unit
    raise ConfigError(f"{given!r} is not a period; {nearest(name, _SETTINGS)}")
