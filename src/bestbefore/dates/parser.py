"""One date, however it is spelled. Nothing that it leaves out is ever filled in from today."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import NamedTuple, get_args

from bestbefore.dates.daytime import split_daytime
from bestbefore.dates.months import WORD, month_in
from bestbefore.dates.periods import read_period
from bestbefore.dates.stamp import Stamp, Unit, Written, full_year, place
from bestbefore.errors import ConfigError

_LONGEST = 100
_SIZES = get_args(Unit)
_ISO_INSTANT = re.compile(r"\d{4}-?\d\d-?\d\d[T ]\d\d[\d:.,]*(?:Z|[+-]\d\d(?::?\d\d)?)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:T|$)")  # as a spreadsheet's or a database's own dates come
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e\+?\d\d?)?")
_DOTNET = re.compile(r"/date\((\d+)(?:[+-]\d{4})?\)/")
_EAST_ASIAN = re.compile(r"(?<=\d) ?[年月日년월일]")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Either(NamedTuple):
    """`03/04/2024`, whose column must decide. None stands for a reading that is no date."""

    day_first: Stamp | None
    month_first: Stamp | None


class _Numeric(NamedTuple):
    day_first: Written | None
    month_first: Written | None


@dataclass(frozen=True, slots=True)
class DateParser:
    """How one source writes its dates."""

    zone: tzinfo = UTC
    format: str | None = None
    period: Unit | None = None  # what each date stands for

    def read(self, value: object) -> Stamp | Either | None:
        """None for whatever is no date."""
        try:
            if isinstance(value, str):
                return _read_text(value, self) if len(value) <= _LONGEST else None
            if self.format and type(value) is int:
                return _read_text(str(value), self)
            return self._place(_from_object(value, self.zone))
        except (ValueError, ArithmeticError):  # the 31st of February, or a number past all dates
            return None

    def unit_of(self, value: object) -> Unit | None:
        """What a date stands for as written. Unlike `read`, it knows one from before 1970."""
        if not isinstance(value, str) or len(value) > _LONGEST:
            return None
        try:
            written = _written(" ".join(value.split()), self)
        except (ValueError, ArithmeticError):
            return None
        if isinstance(written, _Numeric):
            written = written.day_first or written.month_first
        return written.unit if written else None

    def _place(self, written: Written | None) -> Stamp | None:
        if written is None:
            return None
        if self.period and _SIZES.index(self.period) > _SIZES.index(written.unit):
            written = Written(written.moment, self.period)
        return place(written, self.zone)


def checked_format(format: str) -> str:
    if not re.search("%[YyG]", format):
        raise ConfigError(f'{format!r} has no year; write it for strptime, such as "%d/%m/%Y"')
    try:
        datetime.strptime(datetime(2024, 7, 5, tzinfo=UTC).strftime(format), format)
    except (ValueError, re.error) as error:
        raise ConfigError(f"{format!r} is not a strptime format: {error}") from None
    return format


@lru_cache(maxsize=8192)
def _read_text(text: str, spelling: DateParser) -> Stamp | Either | None:
    written = _written(" ".join(text.split()), spelling)
    if not isinstance(written, _Numeric):
        return spelling._place(written)
    either = Either(*map(spelling._place, written))
    return either.day_first if either.day_first == either.month_first else either


def _written(text: str, spelling: DateParser) -> Written | _Numeric | None:
    format = spelling.format
    if format and (format.startswith("%Y-%d") or not _ISO.match(text)):
        return _by_format(text, format)
    return _from_text(text, spelling.zone)


def _by_format(text: str, format: str) -> Written:
    directives = set(re.findall("%(.)", format))
    sizes: dict[Unit, str] = {"instant": "HI", "day": "djuw", "month": "mbB", "year": "YyG"}
    unit = next(unit for unit, letters in sizes.items() if directives & set(letters))
    if unit == "year" and directives & set("UWV"):  # strptime needs a weekday to use a week
        return Written(datetime.strptime(f"{text} 1", f"{format} %u"), "week")
    return Written(datetime.strptime(text, format), unit)


def _from_object(value: object, zone: tzinfo) -> Written | None:
    if isinstance(value, datetime):
        return Written(value, "instant")
    if isinstance(value, date):
        return Written(datetime.combine(value, time()), "day")
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        return _from_number(Decimal(str(value)), zone)
    return None


def _from_number(number: Decimal, zone: tzinfo) -> Written | None:
    """Digits that spell a date (20240705), or else an epoch number, whose size gives its unit."""
    if not 0 < number < 10**20:
        return None
    if number == int(number) and 1900 <= int((digits := str(int(number)))[:4]) < 2200:
        compact = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
        if len(digits) in compact:
            return _by_format(digits, compact[len(digits)])
    if number < 10**8:
        return None
    while number >= 10**11:
        number /= 1000
    moment = _EPOCH + timedelta(microseconds=int(number * 10**6))
    return Written(moment.astimezone(zone), "instant")


def _from_text(text: str, zone: tzinfo) -> Written | _Numeric | None:
    if _ISO_INSTANT.fullmatch(text):
        return Written(datetime.fromisoformat(text), "instant")
    text = text.lower()
    if _NUMBER.fullmatch(text) and not re.fullmatch(r"\d{1,4}\.(?!0$)\d{1,4}", text):
        return _from_number(Decimal(text), zone)
    if wrapped := _DOTNET.fullmatch(text):
        return _from_number(Decimal(wrapped[1]), zone)

    text = _EAST_ASIAN.sub("-", text)
    if period := read_period(text):
        return period
    text, daytime = split_daytime(text)
    numbers = re.findall(r"\d+", text)
    if not 0 < len(numbers) <= 3 or (month := month_in(tuple(WORD.findall(text)))) is None:
        return None
    if month and len(numbers) == 2:
        day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
        return _on(year, month, day, daytime)
    if month or len(numbers) != 3:
        return None
    first, second, last = numbers
    if len(first) == 4:
        return _on(first, int(second), last, daytime)
    return _Numeric(_on(last, int(second), first, daytime), _on(last, int(first), second, daytime))


def _on(year: str, month: int, day: str, daytime: time | None) -> Written | None:
    try:
        that_day = date(full_year(year), month, int(day))
    except (ValueError, OverflowError):
        return None
    return Written(datetime.combine(that_day, daytime or time()), "instant" if daytime else "day")
