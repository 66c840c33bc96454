"""Budgets from evidence: how long a source has taken between releases says how long to wait."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from datetime import timedelta
from itertools import pairwise
from statistics import median

from bestbefore.dates.calendars import Calendar, calendar_name
from bestbefore.dates.moments import DAY, HOUR, MINUTE, zone
from bestbefore.dates.parser import DateParser, read_alone
from bestbefore.errors import ConfigError
from bestbefore.model.budget import Budget

FEWEST_RELEASES = 8  # fewer gaps say too little about a rhythm
RECENT_RELEASES = 101  # a hundred gaps, enough for a 98th percentile
USUAL_CALENDARS = ("ECB", "NYSE", "US", "GB-ENG")

_TWO_WEEKENDS_MS = 15 * DAY
_NIGHTS = 3  # so that two stalls do not pass for a daily pause
_MARGIN = 1.15  # for a release that is a little later than any before
_SHORT_HISTORY_RELEASES, _SHORT_HISTORY_MARGIN = 20, 1.5  # a few gaps seldom hold a long one


def suggest_budget(
    dates: Iterable[object], *, calendar: str | None = None, timezone: str = "UTC"
) -> Budget:
    """How long to wait for a source's next release, given the moments of its earlier ones.

    The budget is in business days if the source keeps them: those of `calendar`, or else of
    whichever common one fits. Raises ConfigError for fewer than eight distinct dates.
    """
    days = Calendar(calendar_name(calendar) if calendar else None, zone(timezone))
    parser = DateParser(zone(timezone))
    moments = sorted({stamp.start for date in dates if (stamp := read_alone(date, parser))})
    if (budget := from_releases(moments, days)) is None:
        raise ConfigError(f"too little history: {len(moments)} dates, of {FEWEST_RELEASES} needed")
    return budget


def from_releases(moments: Sequence[int], calendar: Calendar, slack_ms: int = 0) -> Budget | None:
    """Return how long to wait for the next release, or None if there are too few.

    `moments` are distinct epoch ms, in order. The budget is the 98th percentile of the recent gaps
    or else the daily pause, whichever is longer, with a margin.
    """
    if len(moments) < FEWEST_RELEASES:
        return None
    recent = moments[-RECENT_RELEASES:]
    gaps = [later - earlier for earlier, later in pairwise(recent)]
    kept = _observed_calendar(moments, calendar) if median(gaps) < 3 * DAY else None
    if kept:
        gaps = [kept.between(earlier, later) for earlier, later in pairwise(recent)]
    margin = _MARGIN if len(moments) >= _SHORT_HISTORY_RELEASES else _SHORT_HISTORY_MARGIN
    longest_ms = max(_percentile(gaps, 98), 0 if kept else _daily_pause_ms(moments))
    wait_ms = _rounded_up(int(margin * longest_ms) + slack_ms)
    if kept is None:
        return Budget(wait_ms)
    business_days, rest_ms = divmod(max(wait_ms, DAY), DAY)
    return Budget(rest_ms, business_days, kept)


def from_dates(moments: Sequence[int], calendar: Calendar, slack_ms: int = 0) -> Budget | None:
    """Return `from_releases` for the dates in one answer.

    If they span under six days they may hold no weekend, so the budget is at least three days.
    """
    budget = from_releases(moments, calendar, slack_ms)
    if budget and not budget.business_days and may_lack_a_weekend(moments):
        return Budget(max(budget.ms, 3 * DAY))
    return budget


def may_lack_a_weekend(moments: Sequence[int]) -> bool:
    return moments[-1] - moments[0] < 6 * DAY


def _daily_pause_ms(moments: Sequence[int]) -> int:
    """Return the third longest gap of the last 15 days: a night, if a busy source rests then.

    Of a history of one day it is the longest gap, of two days the second, and of less it is 0.
    """
    lately = _recent(moments, 1)
    gaps = sorted((later - earlier for earlier, later in pairwise(lately)), reverse=True)
    rank = min((moments[-1] - moments[0]) // DAY, _NIGHTS)
    return gaps[rank - 1] if 0 < rank <= len(gaps) else 0


def _recent(moments: Sequence[int], number: int) -> Sequence[int]:
    """Return the last `number` releases, or all of the last 15 days if those are more.

    That way two weekends are covered.
    """
    two_weekends_ago = bisect_left(moments, moments[-1] - _TWO_WEEKENDS_MS)
    return moments[min(max(len(moments) - number, 0), two_weekends_ago) :]


def _observed_calendar(moments: Sequence[int], declared: Calendar) -> Calendar | None:
    """Return the calendar on whose business days alone the source publishes, or None."""
    lately = _recent(moments, 41)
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
    for other in (Calendar(name, declared.zone) for name in USUAL_CALENDARS):
        if all(other.is_open(day) for day in published if declared.is_open(day)):
            fitting[other] = sum(not other.is_open(day) for day in missed)
    return max(fitting, key=fitting.__getitem__)


def _percentile(gaps: list[int], percent: int) -> int:
    return sorted(gaps)[percent * (len(gaps) - 1) // 100]


def _rounded_up(ms: int) -> int:
    """Return a length in ms, rounded up to whole minutes, hours or days as suits its size."""
    unit = DAY if ms > 30 * DAY else HOUR if ms > 20 * HOUR else MINUTE
    return max(ms + -ms % unit, MINUTE)
