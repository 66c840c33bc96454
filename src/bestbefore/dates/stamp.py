"""What a date stands for: an instant, or a period with a first and a last millisecond."""

from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Literal, NamedTuple

from bestbefore.dates.moments import DAY, HOUR, SKEW, to_ms

Unit = Literal["instant", "day", "week", "month", "quarter", "half", "year"]

_MONTHS_IN = {"month": 1, "quarter": 3, "half": 6, "year": 12}
_EARLIEST_ZONE = 14 * HOUR
_PLACEHOLDERS_END = 2 * DAY  # the epoch, in any zone and as a day


class Written(NamedTuple):
    """A date as its publisher wrote it, perhaps without a zone."""

    moment: datetime
    unit: Unit


class Stamp(NamedTuple):
    """A date placed on the time line. Until `opens` it lies in the future."""

    start: int
    end: int
    opens: int
    unit: Unit

    def counts_as(self, now: int) -> int:
        """A period counts from its last millisecond, or from now while it is in progress."""
        return self.end if self.unit == "instant" or self.end < now else now


def place(written: Written, zone: tzinfo) -> Stamp | None:
    """None for placeholders: the epoch and all before it, and the year 9999."""
    moment, unit = written
    if not 1970 <= moment.year < 9999:
        return None
    if unit == "instant":
        start = end = to_ms(moment if moment.tzinfo else moment.replace(tzinfo=zone))
        opens = start - SKEW
    else:
        first, following = _bounds(moment.date(), unit)
        start, end = _midnight(first, zone), _midnight(following, zone) - 1
        opens = _midnight(first, UTC) - _EARLIEST_ZONE
    return Stamp(start, end, opens, unit) if end > _PLACEHOLDERS_END else None


def _bounds(day: date, unit: Unit) -> tuple[date, date]:
    """The first day of the period that holds `day`, and that of the next. A week starts on it."""
    if unit == "day":
        return day, day + timedelta(days=1)
    if unit == "week":
        return day, day + timedelta(days=7)
    length = _MONTHS_IN[unit]
    month = (day.month - 1) // length * length
    years, following = divmod(month + length, 12)
    return date(day.year, month + 1, 1), date(day.year + years, following + 1, 1)


def _midnight(day: date, zone: tzinfo) -> int:
    return to_ms(datetime(day.year, day.month, day.day, tzinfo=zone))


def full_year(digits: str) -> int:
    """Two digits are read as POSIX has it, whatever today is: 69 is 1969 and 68 is 2068."""
    year = int(digits)
    return year if len(digits) != 2 else year + (1900 if year >= 69 else 2000)
