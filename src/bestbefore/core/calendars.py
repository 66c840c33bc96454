"""Business days: which days a publisher works, and counting in them."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import Any

from bestbefore.core.errors import ConfigError, nearest
from bestbefore.core.moments import from_ms, to_ms

_ONE_DAY = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class Calendar:
    """Without a name, Monday to Friday. Without a zone, days are those of UTC."""

    name: str | None = None
    zone: tzinfo | None = None

    def is_open(self, day: date) -> bool:
        return day in _open_days(self.name, day.year) if self.name else day.weekday() < 5

    def after(self, since: int, days: int) -> int:
        """The same time of day, so many business days on; from a closed day, that day's end."""
        start = from_ms(since).astimezone(self.zone) if self.zone else from_ms(since)
        last = _step(self, start.date(), days)
        if self.is_open(start.date()):
            return to_ms(datetime.combine(last, start.timetz()))
        return to_ms(datetime.combine(last + _ONE_DAY, time(), start.tzinfo))


def calendar_name(given: str) -> str:
    """A country (`US`), one of its regions (`DE-BY`) or a market (`NYSE`)."""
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
def _step(calendar: Calendar, day: date, days: int) -> date:
    while days:
        day += _ONE_DAY
        days -= calendar.is_open(day)
    return day


@lru_cache(maxsize=1024)
def _open_days(name: str, year: int) -> frozenset[date]:
    import holidays
    from holidays.registry import COUNTRIES, FINANCIAL

    code, _, region = name.partition("-")
    if not any(code in entry[1:] for entry in (*COUNTRIES.values(), *FINANCIAL.values())):
        raise NotImplementedError(name)
    closed: Any = getattr(holidays, code)(years=year, subdiv=region or None)
    days = (date(year, 1, 1) + timedelta(days=offset) for offset in range(366))
    return frozenset(day for day in days if day.year == year and closed.is_working_day(day))
