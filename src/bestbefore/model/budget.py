"""Budgets: how long something may take, or how old it may get."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from bestbefore.dates.calendars import Calendar, calendar_name
from bestbefore.dates.moments import DAY, HOUR, MINUTE, MONTH, SECOND, YEAR, from_ms, to_ms, zone
from bestbefore.dates.words import counted, exactly
from bestbefore.errors import ConfigError

_MS_BY_UNIT = {
    name: size
    for size, names in {
        1: "ms millisecond milliseconds",
        SECOND: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        7 * DAY: "w wk wks week weeks",
        MONTH: "mo mos month months",
        YEAR: "y yr yrs year years",
    }.items()
    for name in names.split()
}
_BUSINESS_DAYS = re.compile(r"(?<![a-z])(?:(?:business|working|work)[ -]?days?|bd)\b")
_TERM = r"(\d{1,15}(?:\.\d{1,9})?) ?([a-z]+)"
_BUDGET = re.compile(rf"{_TERM}(?:,? ?(?:and )?{_TERM})*")
_LONGEST_MS = 200 * YEAR  # keeps every deadline within what a datetime holds
_MOST_BUSINESS_DAYS = 5000  # they are counted one by one
_EXAMPLES = 'write a number and a unit, such as "90m", "9d", "13mo" or "2 business days"'
_PLAIN_EXAMPLES = 'write a number and a unit, such as "90m", "24h" or "9d"'
_WEEKDAYS = Calendar()


@dataclass(frozen=True, slots=True)
class Budget:
    """A positive length of time: so many milliseconds; or, with business days, business time.

    A month is 30 days and a year 365.
    """

    ms: int
    business_days: int = 0
    calendar: Calendar = _WEEKDAYS

    @classmethod
    def parse(
        cls,
        text: "str | timedelta | Budget",
        *,
        calendar: str | None = None,
        timezone: str | None = None,
    ) -> "Budget":
        """Read `"90m"`, `"1d 12h"`, `"2 business days"` or a timedelta, or raise ConfigError.

        `calendar` and `timezone` say which days are business days. Default: Monday to Friday.
        """
        if isinstance(text, timedelta):
            budget = _checked(text // timedelta(milliseconds=1), 0, text)
        elif isinstance(text, str | Budget):
            budget = _parse(text) if isinstance(text, str) else text
        else:
            raise ConfigError(f"{text!r} is not a length of time; {_EXAMPLES}")
        if not (calendar or timezone):
            return budget
        name = calendar_name(calendar) if calendar else None
        return budget.within(Calendar(name, zone(timezone) if timezone else None))

    def within(self, calendar: Calendar) -> "Budget":
        """Return this budget under a calendar's days and zone, as far as it names them."""
        if not self.business_days:
            return self
        merged = Calendar(calendar.name or self.calendar.name, calendar.zone or self.calendar.zone)
        return replace(self, calendar=merged)

    def deadline(self, since: datetime) -> datetime:
        """The moment at which the budget runs out, when it starts at `since`."""
        start = to_ms(since)
        local = self.within(Calendar(zone=self.calendar.zone or since.tzinfo))
        return from_ms(start + local.span(start)).astimezone(since.tzinfo)

    def span(self, since: int) -> int:
        """Return how many milliseconds the budget lasts if it starts at that epoch ms."""
        if not self.business_days:
            return self.ms
        return self.calendar.after(since, self.business_days, self.ms) - since

    def is_exceeded(self, since: int, until: int) -> bool:
        """Return whether the time between two epoch ms is longer than the budget."""
        return until - since > self.span(since)

    def minutes(self, since: int) -> int:
        """Return the span in whole minutes, rounded up: the form that is stored and reported."""
        return -(-(self.span(since) if self.business_days else self.ms) // MINUTE)

    def longest(self) -> int:
        """Return the longest span in ms, whenever it starts, barring a rare run of holidays."""
        days = self.business_days
        return self.ms + (days and days * 3 // 2 + 4) * DAY

    def __str__(self) -> str:
        days = counted(self.business_days, "business day") if self.business_days else ""
        return f"{days} {exactly(self.ms) if self.ms else ''}".strip().replace(",", "")


def plain_length(value: Any) -> Budget:
    """Return a time that no calendar can stretch, or raise ConfigError."""
    try:
        budget = Budget.parse(value)
    except ConfigError as error:
        raise ConfigError(error.problem.replace(_EXAMPLES, _PLAIN_EXAMPLES)) from None
    if budget.business_days:
        raise ConfigError(f"{value!r} cannot be business days; {_PLAIN_EXAMPLES}")
    return budget


@lru_cache(maxsize=1024)
def _parse(text: str) -> Budget:
    tidy = _BUSINESS_DAYS.sub("bd", " ".join(text.lower().split()))
    terms = re.findall(_TERM, tidy) if _BUDGET.fullmatch(tidy) else []
    if not terms or any(unit not in _MS_BY_UNIT and unit != "bd" for _, unit in terms):
        raise ConfigError(f"{text!r} is not a length of time; {_EXAMPLES}")
    days = sum(Decimal(number) for number, unit in terms if unit == "bd")
    if days % 1 or days > _MOST_BUSINESS_DAYS:
        raise ConfigError(f"{text!r} must be whole business days, {_MOST_BUSINESS_DAYS} at most")
    ms = sum(Decimal(number) * _MS_BY_UNIT.get(unit, 0) for number, unit in terms)
    return _checked(int(ms), int(days), text)


def _checked(ms: int, business_days: int, given: object) -> Budget:
    if not 0 < ms + business_days <= _LONGEST_MS:
        raise ConfigError(f"{given!r} must be above zero and at most 200 years; {_EXAMPLES}")
    return Budget(ms, business_days)
