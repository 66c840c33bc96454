"""One date, however it is spelled. Nothing that it leaves out is ever filled in from today."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import NamedTuple, get_args

from bestbefore.dates.daytime import has_range_of_times, split_daytime, unknown_zone
from bestbefore.dates.moments import EPOCH, to_ms, zone
from bestbefore.dates.periods import ParsedDate, Stamp, Unit, full_year, place, read_period
from bestbefore.dates.spelling import month_in, plain, without_local_forms
from bestbefore.errors import ConfigError

_MAX_DATE_CHARS = 100  # no date is longer, and the patterns are slow on long text
UNITS_BY_SIZE = get_args(Unit)
_ISO_INSTANT = re.compile(r"\d{4}-?\d\d-?\d\d[T ]\d\d[\d:.,]*(?:Z|[+-]\d\d(?::?\d\d)?)?")
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_DAY_WITH_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})")
# As a spreadsheet's or a database's own dates come.
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:T|$| \d\d:\d\d[\d:.]*(?:Z| UTC| ?[+-][\d:]+)?$)")
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e\+?\d\d?)?")
_DOTNET = re.compile(r"/date\((\d+)(?:[+-]\d{4})?\)/")
_END_OF_DAY = re.compile(r"(?<=[T ])24(?=:00(?::00(?:\.0+)?)?(?![\d:.]))")
_DAY_WITH_ZONE = re.compile(r"(\d{4}-\d\d-\d\d)(?:z|[+-](?:0\d|1[0-4]):[034][05])")  # XML Schema's
# `2024/1-3` and `1-3/2024` are more often January to March than a day.
_RANGE_OF_MONTHS = re.compile(r"\d{4} ?[/.] ?\d\d?\.? ?[-–] ?\d\d?\.?|\d\d?[-–]\d\d? ?[/.] ?\d{4}")
DAY_OR_MONTH_FIRST = re.compile(r"%d\W+%m\W+%[Yy]|%m\W+%d\W+%[Yy]")
_SHORT_YEAR_AT_EITHER_END = re.compile(
    r"\D*\d\d([-/.])(?:0?\d|1[0-2])\1(?!00)(?:[0-2]\d|3[01])(?!\d)"
)
ROMAN_WITH_YEAR = re.compile(
    r"\W*(?=.*(?P<year>\d{4}))(?:\d{4}\W*)?(?P<numeral>[IVX]{1,4})\W*(?:\d{4}\W*)?", re.IGNORECASE
)
_DUTCH_QUARTER = re.compile(r"(\d{4}) ?KW ?0?([1-4])", re.IGNORECASE)  # in German, a week
_END = r"(?:\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})(?:[T ]\d\d?:[\d:.]+(?:Z|[+-][\d:]+)?)?"
_INTERVAL = re.compile(rf"(?P<start>{_END})(?:/| [-–] | to )(?:(?P<end>{_END})|P[\dYMWDTHS]+)")
ROMAN_QUARTERS = {"I": 1, "II": 2, "III": 3, "IV": 4}
_BUDDHIST_YEARS = range(2513, 2643)  # 1970 to 2099, as Thailand counts them
_BUDDHIST_YEARS_AHEAD = 543


class AmbiguousDate(NamedTuple):
    """Both readings of a date such as `03/04/2024`. One that is impossible is None."""

    day_first: Stamp | None
    month_first: Stamp | None


class _AmbiguousParse(NamedTuple):
    """An AmbiguousDate before it is placed in a zone."""

    day_first: ParsedDate | None
    month_first: ParsedDate | None


@dataclass(frozen=True, slots=True)
class DateParser:
    """Reads dates the way that one source writes them."""

    zone: tzinfo = UTC
    format: str | None = None
    period: Unit | None = None  # what each date stands for

    def read(self, value: object) -> Stamp | AmbiguousDate | None:
        """Return the instant or period that a value stands for, or None if it is no date."""
        try:
            if isinstance(value, str):
                return _read_text(value, self) if len(value) <= _MAX_DATE_CHARS else None
            if self.format and type(value) is int:
                return _read_text(str(value), self)
            return self._place(_from_object(value, self.zone))
        except (ValueError, ArithmeticError):  # the 31st of February, or a number past all dates
            return None

    def unit_of(self, value: object) -> Unit | None:
        """Return what a text stands for as written, such as a month; None if it is no date.

        Unlike `read`, it accepts dates from before 1970.
        """
        if not isinstance(value, str) or len(value) > _MAX_DATE_CHARS:
            return None
        try:
            parsed = _parse_text(plain(value), self)
        except (ValueError, ArithmeticError):
            return None
        if isinstance(parsed, _AmbiguousParse):
            parsed = parsed.day_first or parsed.month_first
        return parsed.unit if parsed else None

    def value_of(self, text: str, day_first: bool) -> str | None:
        """Return a text that all spellings of a date share, be it from before 1970; or None.

        It is the epoch ms of its start, with the unit of a period that is longer than a day.
        """
        try:
            parsed = _parse_text(plain(text), self) if len(text) <= _MAX_DATE_CHARS else None
            if isinstance(parsed, _AmbiguousParse):
                parsed = next(filter(None, parsed if day_first else parsed[::-1]), None)
            if parsed is None:
                return None
            moment, unit = parsed
            start = to_ms(moment if moment.tzinfo else moment.replace(tzinfo=self.zone))
        except (ValueError, ArithmeticError):
            return None
        return str(start) if unit in ("instant", "day") else f"{start} {unit}"

    def is_date(self, text: str) -> bool:
        """Return whether a text is a date, be it a placeholder or from before 1970."""
        return bool(self.read(text) or self.unit_of(text))

    def finds_zones_in(self, values: Sequence[object]) -> bool:
        """Return whether there are dates, and all are the same in whatever zone they are read."""
        zones: tuple[tzinfo, ...] = UTC, zone("Asia/Tokyo")
        here, there = (list(map(replace(self, zone=one).read, values)) for one in zones)
        return here == there and any(here)

    def unknown_zone(self, value: object) -> str | None:
        """Return the zone name that a readable date gives, if `zone` had to stand in for it."""
        if not isinstance(value, str) or value[-1:].isdigit() or _ISO_INSTANT.fullmatch(value):
            return None
        try:
            return unknown_zone(plain(value).lower(), self.zone)
        except ValueError:  # what looks like an impossible offset, in a date read by its format
            return None

    def may_start_with_year(self, value: object) -> bool:
        """Return whether a date that is read with its year last may have it first: `25-06-11`."""
        is_guessed = isinstance(value, str) and not self.format
        return is_guessed and _SHORT_YEAR_AT_EITHER_END.match(str(value)) is not None

    def _place(self, parsed: ParsedDate | None) -> Stamp | None:
        """Return the Stamp of a date, widened to `period` if that is longer than its own unit."""
        if parsed is None:
            return None
        if self.period and UNITS_BY_SIZE.index(self.period) > UNITS_BY_SIZE.index(parsed.unit):
            parsed = ParsedDate(parsed.moment, self.period)
        return place(parsed, self.zone)


def checked_format(format: str) -> str:
    """Return a strptime format that names a year, or raise ConfigError."""
    if not re.search("%[YyG]", format):
        raise ConfigError(f'{format!r} has no year; write it for strptime, such as "%d/%m/%Y"')
    try:
        _by_format(datetime(2024, 7, 5, tzinfo=UTC).strftime(format), format)
    except (ValueError, re.error) as error:
        raise ConfigError(f"{format!r} is not a strptime format: {error}") from None
    return format


@lru_cache(maxsize=32_768)  # all the days of 90 years
def _read_text(text: str, parser: DateParser) -> Stamp | AmbiguousDate | None:
    parsed = _parse_text(plain(text), parser)
    if not isinstance(parsed, _AmbiguousParse):
        return parser._place(parsed)
    ambiguous = AmbiguousDate(*map(parser._place, parsed))
    return ambiguous.day_first if ambiguous.day_first == ambiguous.month_first else ambiguous


def _parse_text(text: str, parser: DateParser) -> ParsedDate | _AmbiguousParse | None:
    """Parse a date. The time 24:00 is the first moment of the next day."""
    roman = parser.period == "quarter" and ROMAN_WITH_YEAR.fullmatch(text)
    if roman and (quarter := ROMAN_QUARTERS.get(roman["numeral"].upper())):
        text = f"{roman['year']}-Q{quarter}"
    if parser.period == "quarter" and (dutch := _DUTCH_QUARTER.fullmatch(text)):
        text = f"{dutch[1]}-Q{dutch[2]}"
    if not parser.format or DAY_OR_MONTH_FIRST.match(parser.format):
        text = _one_end(text)
    text, ends_day = _END_OF_DAY.subn("00", text)
    parsed = _as_declared(text, parser)
    if not ends_day:
        return parsed
    if isinstance(parsed, _AmbiguousParse):
        return _AmbiguousParse(*map(_a_day_later, parsed))
    return _a_day_later(parsed)


def _one_end(text: str) -> str:
    """Return the start of an interval of times, the last of a range of days, or the text."""
    if not (found := _INTERVAL.fullmatch(text)):
        return text
    return found["start"] if ":" in found["start"] or not found["end"] else found["end"]


def _a_day_later(parsed: ParsedDate | None) -> ParsedDate | None:
    return parsed and ParsedDate(parsed.moment + timedelta(days=1), parsed.unit)


def _as_declared(text: str, parser: DateParser) -> ParsedDate | _AmbiguousParse | None:
    """Parse by the declared format, if any. ISO dates are understood in spite of it.

    A format such as `%d/%m/%Y` also settles the order in a date that has a time or a short year,
    and so does `%y-%m-%d`.
    """
    format = parser.format
    if not format or (_ISO.match(text) and not format.startswith("%Y-%d")):
        return _from_text(text, parser.zone)
    try:
        return _by_format(text, format)
    except ValueError:
        if re.match(r"%y\W%m\W%d", format) and re.match(r"\d\d[-/.]", text):
            return _from_text(f"{full_year(text[:2])}{text[2:]}", parser.zone)
        parsed = _from_text(text, parser.zone) if DAY_OR_MONTH_FIRST.match(format) else None
        if not isinstance(parsed, _AmbiguousParse):
            raise
        return parsed.day_first if format.startswith("%d") else parsed.month_first


def formats_for(example: str) -> tuple[str, str]:
    """Return a day-first and a month-first format that read a date such as `4/12/20 23:18`."""
    found = re.match(r"\d\d?([-/.])\d\d?\1(\d\d)?\d\d\b( \d\d?:\d\d(:\d\d)?$)?", example.strip())
    if not found:
        return "%d/%m/%Y", "%m/%d/%Y"
    mark, century, daytime, seconds = found.groups()
    rest = ("%Y" if century else "%y") + (" %H:%M" if daytime else "") + (":%S" if seconds else "")
    return f"%d{mark}%m{mark}{rest}", f"%m{mark}%d{mark}{rest}"


def _by_format(text: str, format: str) -> ParsedDate:
    """Parse with strptime. The finest directive in the format gives the unit."""
    directives = set(re.findall("%(.)", format))
    sizes: dict[Unit, str] = {"instant": "HI", "day": "djuw", "month": "mbB", "year": "YyG"}
    unit = next(unit for unit, letters in sizes.items() if directives & set(letters))
    if unit == "year" and directives & set("UWV"):  # strptime needs a weekday to use a week
        return ParsedDate(datetime.strptime(f"{text} 1", f"{format} %u"), "week")
    return ParsedDate(datetime.strptime(text, format), unit)


def _from_object(value: object, zone: tzinfo) -> ParsedDate | None:
    if isinstance(value, datetime):
        return ParsedDate(value, "instant")
    if getattr(getattr(value, "dtype", None), "kind", "") == "M":  # NumPy's datetime64
        return _from_object(datetime.fromisoformat(str(value)), zone)
    if isinstance(value, date):
        return ParsedDate(datetime.combine(value, time()), "day")
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        return _from_number(Decimal(str(value)), zone)
    return None


def _from_number(number: Decimal, zone: tzinfo) -> ParsedDate | None:
    """Parse digits that spell a date (20240705), or else an epoch number of any unit."""
    if not 0 < number < 10**20:
        return None
    if number == int(number) and 1600 <= int((digits := str(int(number)))[:4]) < 2200:
        compact = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
        if len(digits) in compact:
            return _by_format(digits, compact[len(digits)])
    if number < 10**8:  # as seconds, before March 1973: more likely a plain figure
        return None
    while number >= 10**11:  # as seconds, past the year 5000: so it is in ms, µs or ns
        number /= 1000
    moment = EPOCH + timedelta(microseconds=int(number * 10**6))
    return ParsedDate(moment.astimezone(zone), "instant")


def _from_text(text: str, zone: tzinfo) -> ParsedDate | _AmbiguousParse | None:
    """Parse without a format: ISO, a number, a period, and last a day with perhaps a time."""
    if has_range_of_times(text):
        return None
    if _ISO_INSTANT.fullmatch(text) and int(text[:4]) not in _BUDDHIST_YEARS:
        return ParsedDate(datetime.fromisoformat(text), "instant")
    if _ISO_DAY.fullmatch(text):
        return _on_day(text[:4], int(text[5:7]), text[8:], None)
    if found := _DAY_WITH_YEAR_LAST.fullmatch(text):
        return _in_both_orders(found[1], found[3], found[4], None)
    text = text.lower()
    if _NUMBER.fullmatch(text) and not re.fullmatch(r"\d{1,4}\.(?!0$)\d{1,4}", text):
        return _from_number(Decimal(text), zone)
    if wrapped := _DOTNET.fullmatch(text):
        return _from_number(Decimal(wrapped[1]), zone)

    if _RANGE_OF_MONTHS.fullmatch(text):
        return None
    day_with_zone = _DAY_WITH_ZONE.fullmatch(text)
    text = day_with_zone[1] if day_with_zone else without_local_forms(text)
    if period := read_period(text, zone):
        return period
    text, daytime = split_daytime(text, zone)
    numbers = re.findall(r"\d+", text)
    if not 0 < len(numbers) <= 3 or (month := month_in(text, zone)) is None:
        return None
    if month and len(numbers) == 2:
        day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
        return _on_day(year, month, day, daytime)
    if month or len(numbers) != 3:
        return None
    first, second, last = numbers
    if len(first) == 4:
        return _on_day(first, int(second), last, daytime)
    return _in_both_orders(first, second, last, daytime)


def _in_both_orders(first: str, second: str, year: str, daytime: time | None) -> _AmbiguousParse:
    return _AmbiguousParse(
        _on_day(year, int(second), first, daytime), _on_day(year, int(first), second, daytime)
    )


def _on_day(year: str, month: int, day: str, daytime: time | None) -> ParsedDate | None:
    """Return that day, or that instant if there is a time; None if there is no such day."""
    number = full_year(year)
    if number in _BUDDHIST_YEARS:
        number -= _BUDDHIST_YEARS_AHEAD
    try:
        that_day = date(number, month, int(day))
    except (ValueError, OverflowError):
        return None
    unit: Unit = "instant" if daytime else "day"
    return ParsedDate(datetime.combine(that_day, daytime or time()), unit)


def read_date(
    value: object, *, timezone: str = "UTC", date_format: str | None = None
) -> int | None:
    """A date in epoch milliseconds, or None if it is unusable. A period gives its last millisecond.

    Use it for the fields of a payload. `content_dates` should return dates as they were written,
    so that a day or a month in progress is recognised. `03/04/2024` needs `date_format`.
    """
    stamp = read_alone(value, DateParser(zone(timezone), date_format))
    return stamp.end if stamp else None


def read_alone(value: object, parser: DateParser) -> Stamp | None:
    """Return a date's Stamp, or None. Raise ConfigError if day and month could be swapped."""
    stamp = parser.read(value)
    if not isinstance(stamp, AmbiguousDate):
        return stamp
    if None not in stamp:
        hint = "put the year first, or give a date_format"
        raise ConfigError(f"{value!r} could be day- or month-first; {hint}")
    return stamp.day_first or stamp.month_first
