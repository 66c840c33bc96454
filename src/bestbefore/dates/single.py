"""A date on its own, with no column to help read it."""

from bestbefore.dates.moments import zone
from bestbefore.dates.parser import AmbiguousDate, DateParser
from bestbefore.dates.stamp import Stamp
from bestbefore.errors import ConfigError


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
        raise ConfigError(
            f"{value!r} could be day- or month-first; put the year first, or give a date_format"
        )
    return stamp.day_first or stamp.month_first
