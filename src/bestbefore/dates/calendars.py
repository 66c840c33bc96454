"""Business days: which days a publisher works, and counting in them."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import Any

from bestbefore.dates.moments import DAY, from_ms, to_ms
from bestbefore.errors import ConfigError, nearest

_ONE_DAY = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class Calendar:
    """Which days are business days.

    Without a name, they are Monday to Friday. Without a zone, days are those of UTC.
    """

    name: str | None = None
    zone: tzinfo | None = None

    def is_open(self, day: date) -> bool:
        return day in _open_days(self.name, day.year) if self.name else day.weekday() < 5

    def after(self, since: int, days: int, ms: int = 0) -> int:
        """Return the epoch ms that is `days` business days and `ms` later than `since`.

        It keeps the time on the wall clock. No time passes on a closed day.
        """
        start = self._local(since)
        closed = not self.is_open(start.date())
        if closed:  # it counts as the last millisecond of the working day before
            start = datetime.combine(start.date(), time(23, 59, 59, 999_000), start.tzinfo)
        later = start + timedelta(milliseconds=ms)
        last = _add_business_days(self, start.date(), days + (later.date() - start.date()).days)
        return to_ms(datetime.combine(last, later.timetz())) + closed

    def between(self, earlier: int, later: int) -> int:
        """Return the milliseconds of business time between two epoch ms."""
        first, last = self._local(earlier), self._local(later)
        days = (first.date() + timedelta(days=n) for n in range((last.date() - first.date()).days))
        return (
            sum(map(self.is_open, days)) * DAY
            + self._business_ms_today(last)
            - self._business_ms_today(first)
        )

    def day_of(self, moment: int) -> date:
        """Return the date of an epoch ms, in the calendar's zone."""
        return self._local(moment).date()

    def _business_ms_today(self, moment: datetime) -> int:
        """Return the milliseconds since midnight, or 0 on a closed day."""
        since_midnight = moment - datetime.combine(moment.date(), time(), moment.tzinfo)
        return since_midnight // timedelta(milliseconds=1) if self.is_open(moment.date()) else 0

    def _local(self, moment: int) -> datetime:
        return from_ms(moment).astimezone(self.zone) if self.zone else from_ms(moment)


def calendar_name(given: str) -> str:
    """Return the checked name of a country (`US`), a region (`DE-BY`) or a market (`NYSE`)."""
    name = given.strip().upper()
    try:
        _open_days(name, 2024)
    except NotImplementedError:
        import holidays

        known = [*holidays.list_supported_financial(), *holidays.list_supported_countries()]
        hint = f'try a country such as "US", "DE-BY", or "NYSE"; {nearest(name, known)}'
        raise ConfigError(f"{given!r} is not a calendar; {hint}") from None
    return name


@lru_cache(maxsize=8192)
def _add_business_days(calendar: Calendar, day: date, days: int) -> date:
    while days:
        day += _ONE_DAY
        days -= calendar.is_open(day)
    return day


@lru_cache(maxsize=1024)
def _open_days(name: str, year: int) -> frozenset[date]:
    """Return a year's business days. Raise NotImplementedError for an unknown calendar."""
    import holidays
    from holidays.registry import COUNTRIES, FINANCIAL

    code, _, region = name.partition("-")
    if not any(code in entry[1:] for entry in (*COUNTRIES.values(), *FINANCIAL.values())):
        raise NotImplementedError(name)
    entity = getattr(holidays, code)
    regions = {one.upper(): one for one in (*entity.subdivisions, *entity.subdivisions_aliases)}
    closed: Any = entity(years=year, subdiv=regions.get(region, region) or None)
    days = (date(year, 1, 1) + timedelta(days=offset) for offset in range(366))
    return frozenset(day for day in days if day.year == year and closed.is_working_day(day))
