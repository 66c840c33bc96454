"""What a date stands for, an instant or a period; and the names that statistics give periods."""

import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Literal, NamedTuple

from bestbefore.dates.moments import DAY, HOUR, SKEW, to_ms
from bestbefore.dates.spelling import WORD, month_in
from bestbefore.errors import ConfigError, nearest

Unit = Literal["instant", "day", "week", "month", "quarter", "half", "year"]

MONTHS_IN = {"month": 1, "quarter": 3, "half": 6, "year": 12}
WIDEST_ZONE_MS = 14 * HOUR  # UTC+14, where each day starts first
_PLACEHOLDERS_END_MS = 2 * DAY  # the epoch, in any zone and as a day
_SETTINGS: tuple[Unit, ...] = ("day", "week", "month", "quarter", "half", "year")
_MARKERS: dict[str, Unit] = {
    **dict.fromkeys(("w", "wk", "week", "kw"), "week"),
    **dict.fromkeys(("m", "mm", "month"), "month"),
    **dict.fromkeys(("q", "qtr", "quarter", "quartal", "k", "t", "trimestre"), "quarter"),
    **dict.fromkeys(("h", "hj", "s", "half", "semester"), "half"),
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
_WHOLE_YEAR = re.compile(rf"(?:yr?|cy|fy)? ?{_YEAR}(?:[-/–](?P<next>\d\d|\d{{4}})|-?a1?|jj00|-)?")
# As in `DJF 2025`, which is of the year of its middle month, and counts as its last.
_SEASON = re.compile(r"(?=.*(?P<year>\d{4}))(?:\d{4}\W*)?(?P<months>[a-z]{3})\W*(?:\d{4})?")
_INITIALS = "djfmamjjasondj"
_SHORT_YEAR = re.compile(r"(?P<name>[^\W\d]+)\.?(?:-| ?['’])(?P<year>\d\d)")


class ParsedDate(NamedTuple):
    """A date as its publisher wrote it, perhaps without a zone."""

    moment: datetime
    unit: Unit


class Stamp(NamedTuple):
    """A date's first and last epoch ms. Before `opens`, it counts as a date in the future."""

    start: int
    end: int
    opens: int
    unit: Unit

    def counts_as(self, now: int) -> int:
        """Return the epoch ms from which its age counts: its end, or `now` while in progress."""
        return self.end if self.unit == "instant" or self.end < now else now


def place(parsed: ParsedDate, zone: tzinfo) -> Stamp | None:
    """Return a date's Stamp, in `zone` unless it names its own.

    Return None for the placeholders, which are the epoch and the year 9999; and for a date before
    the epoch, since the stored format has no number for it.
    """
    moment, unit = parsed
    if not 1970 <= moment.year < 9999:
        return None
    if unit == "instant":
        stamp = instant(to_ms(moment if moment.tzinfo else moment.replace(tzinfo=zone)))
    else:
        first, following = _bounds(moment.date(), unit)
        start, end = _midnight(first, zone), _midnight(following, zone) - 1
        stamp = Stamp(start, end, _midnight(first, UTC) - WIDEST_ZONE_MS, unit)
    return stamp if stamp.end > _PLACEHOLDERS_END_MS else None


def instant(ms: int) -> Stamp:
    """Return the Stamp of an epoch ms."""
    return Stamp(ms, ms, ms - SKEW, "instant")


def _bounds(day: date, unit: Unit) -> tuple[date, date]:
    """Return the first day of the period that holds `day`, and that of the next period.

    A week is taken to start on `day`.
    """
    if unit in ("day", "week"):
        return day, day + timedelta(days=7 if unit == "week" else 1)
    length = MONTHS_IN[unit]
    month = (day.month - 1) // length * length
    years, following = divmod(month + length, 12)
    return date(day.year, month + 1, 1), date(day.year + years, following + 1, 1)


def _midnight(day: date, zone: tzinfo) -> int:
    return to_ms(datetime(day.year, day.month, day.day, tzinfo=zone))


def full_year(digits: str) -> int:
    """Return the year. Two digits are read as in POSIX: 69 is 1969, and 68 is 2068."""
    year = int(digits)
    return year if len(digits) != 2 else year + (1900 if year >= 69 else 2000)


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
    if (found := _SEASON.fullmatch(text)) and found["months"] in _INITIALS:
        years, month = divmod(_INITIALS.index(found["months"]) + 1, 12)
        return ParsedDate(datetime(int(found["year"]) + years, month + 1, 1), "month")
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
