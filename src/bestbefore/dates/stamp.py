"""What a date stands for: an instant, or a period with a first and a last millisecond."""

from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Literal, NamedTuple

from bestbefore.dates.moments import DAY, HOUR, SKEW, to_ms

Unit = Literal["instant", "day", "week", "month", "quarter", "half", "year"]

MONTHS_IN = {"month": 1, "quarter": 3, "half": 6, "year": 12}
_EARLIEST_ZONE_MS = 14 * HOUR  # UTC+14, where each day starts first
_PLACEHOLDERS_END_MS = 2 * DAY  # the epoch, in any zone and as a day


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
        stamp = Stamp(start, end, _midnight(first, UTC) - _EARLIEST_ZONE_MS, unit)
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
