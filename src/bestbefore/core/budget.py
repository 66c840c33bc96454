"""Budgets: how long something may take, or how old it may get."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache

from bestbefore.core.errors import ConfigError
from bestbefore.core.moments import DAY, HOUR, MINUTE, MONTH, SECOND, YEAR, from_ms, to_ms
from bestbefore.core.words import exactly

_UNITS = {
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
_TERM = r"(\d{1,15}(?:\.\d{1,9})?) ?([a-z]+)"
_BUDGET = re.compile(rf"{_TERM}(?:,? ?(?:and )?{_TERM})*")
_LONGEST = 200 * YEAR
_EXAMPLES = 'write a number and a unit, such as "90m", "48h", "9d" or "13mo"'


@dataclass(frozen=True, slots=True)
class Budget:
    """A positive length of time. A month is 30 days and a year 365."""

    ms: int

    @classmethod
    def parse(cls, text: "str | timedelta | Budget") -> "Budget":
        """Read `"90m"`, `"1d 12h"`, `"13 months"` or a timedelta; raise ConfigError otherwise."""
        if isinstance(text, Budget):
            return text
        if isinstance(text, timedelta):
            return _checked(text // timedelta(milliseconds=1), text)
        if not isinstance(text, str):
            raise ConfigError(f"{text!r} is not a length of time; {_EXAMPLES}")
        return _parse(text)

    def deadline(self, since: datetime) -> datetime:
        """The moment at which the budget runs out, when it starts at `since`."""
        start = to_ms(since)
        return from_ms(start + self.span(start)).astimezone(since.tzinfo)

    def span(self, since: int) -> int:
        """How many milliseconds the budget lasts from that instant."""
        return self.ms

    def minutes(self, since: int) -> int:
        """The span in whole minutes, rounded up: the form that is stored and reported."""
        return -(-self.span(since) // MINUTE)

    def __str__(self) -> str:
        return exactly(self.ms).replace(",", "")


@lru_cache(maxsize=1024)
def _parse(text: str) -> Budget:
    tidy = " ".join(text.lower().split())
    terms = re.findall(_TERM, tidy) if _BUDGET.fullmatch(tidy) else []
    if not terms or any(unit not in _UNITS for _, unit in terms):
        raise ConfigError(f"{text!r} is not a length of time; {_EXAMPLES}")
    return _checked(int(sum(Decimal(number) * _UNITS[unit] for number, unit in terms)), text)


def _checked(ms: int, given: object) -> Budget:
    if not 0 < ms <= _LONGEST:
        raise ConfigError(f"{given!r} must be above zero and at most 200 years; {_EXAMPLES}")
    return Budget(ms)
