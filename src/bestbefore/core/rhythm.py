"""Budgets from evidence: how long a source has taken between releases says how long to wait."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from datetime import timedelta
from itertools import pairwise
from statistics import fmean, median

from bestbefore.core.budget import Budget
from bestbefore.dates.calendars import Calendar, calendar_name
from bestbefore.dates.moments import DAY, HOUR, MINUTE, zone
from bestbefore.dates.parser import DateParser
from bestbefore.dates.single import read_alone
from bestbefore.errors import ConfigError

FEWEST_RELEASES = 8
RECENT_RELEASES = 101

_FORTNIGHT = 15 * DAY
_STALL = 4  # times the 90th percentile
_CALENDARS = ("ECB", "NYSE", "US", "GB")


def suggest_budget(
    dates: Iterable[object], *, calendar: str | None = None, timezone: str = "UTC"
) -> Budget:
    """How long to wait for a source's next release, given the moments of its earlier ones.

    The budget is in business days if the source keeps them: those of `calendar`, or else of
    whichever common one fits. Raises ConfigError for fewer than eight distinct dates.
    """
    days = Calendar(calendar_name(calendar) if calendar else None, zone(timezone))
    spelling = DateParser(zone(timezone))
    moments = sorted({stamp.start for date in dates if (stamp := read_alone(date, spelling))})
    if (budget := from_releases(moments, days)) is None:
        raise ConfigError(f"too little history: {len(moments)} dates, of {FEWEST_RELEASES} needed")
    return budget


def from_releases(moments: Sequence[int], calendar: Calendar, slack: int = 0) -> Budget | None:
    """`moments` are distinct and in order. None if they are too few."""
    if len(moments) < FEWEST_RELEASES:
        return None
    recent = _last(moments, RECENT_RELEASES)
    gaps = [later - earlier for earlier, later in pairwise(recent)]
    kept = _kept_calendar(moments, calendar) if median(gaps) < 3 * DAY else None
    if kept:
        gaps = [kept.between(earlier, later) for earlier, later in pairwise(recent)]
    gaps = _without_stalls(gaps)
    margin = 1.15 if len(moments) >= 20 else 1.5
    slowing = max(fmean(gaps[-10:]) - median(gaps), 0)
    wait = _rounded_up(int(margin * _percentile(gaps, 98) + 3 * slowing) + slack)
    return (
        Budget(wait % DAY if wait > DAY else 0, max(wait // DAY, 1), kept) if kept else Budget(wait)
    )


def from_dates(moments: Sequence[int], calendar: Calendar, slack: int = 0) -> Budget | None:
    """The same for the dates in one answer, which may be too few hours to hold a weekend."""
    budget = from_releases(moments, calendar, slack)
    if budget and not budget.business_days and moments[-1] - moments[0] < 6 * DAY:
        return Budget(max(budget.ms, 3 * DAY))
    return budget


def _last(moments: Sequence[int], number: int) -> Sequence[int]:
    """Or more, to take in two weekends."""
    return moments[
        min(max(len(moments) - number, 0), bisect_left(moments, moments[-1] - _FORTNIGHT)) :
    ]


def _kept_calendar(moments: Sequence[int], declared: Calendar) -> Calendar | None:
    lately = _last(moments, 41)
    if lately[-1] - lately[0] < 9 * DAY:
        return None
    if not all(declared.is_open(day) for day in set(map(declared.day_of, lately))):
        return None
    if declared.name:
        return declared
    # The calendar whose holidays it has all kept, if it has had at least two.
    published = set(map(declared.day_of, moments[-1000:]))
    first = min(published)
    span = (first + timedelta(days=n) for n in range((max(published) - first).days))
    weekdays = list(filter(declared.is_open, span))
    missed = [day for day in weekdays if day not in published]
    if not 2 <= len(missed) <= len(weekdays) / 4:
        return declared
    fitting = {declared: 1}
    for other in (Calendar(name, declared.zone) for name in _CALENDARS):
        if all(other.is_open(day) for day in published if declared.is_open(day)):
            fitting[other] = sum(not other.is_open(day) for day in missed)
    return max(fitting, key=fitting.__getitem__)


def _without_stalls(gaps: list[int]) -> list[int]:
    limit = _STALL * _percentile(gaps, 90)
    long = [gap for gap in gaps if gap > limit]
    typical = median(long or [0])
    alike = [gap for gap in long if typical / 1.5 < gap < typical * 1.5]
    nightly = typical < DAY and len(alike) > 0.5 * sum(gaps) / DAY
    if len(alike) >= 3 and (nightly or sum(alike) > 0.5 * sum(gaps)):  # no stalls, but its rests
        return [gap for gap in long if gap <= _STALL * typical]
    return [gap for gap in gaps if gap <= limit]


def _percentile(gaps: list[int], percent: int) -> int:
    return sorted(gaps)[percent * (len(gaps) - 1) // 100]


def _rounded_up(ms: int) -> int:
    unit = DAY if ms > 30 * DAY else HOUR if ms > 20 * HOUR else MINUTE
    return max(ms + -ms % unit, MINUTE)
