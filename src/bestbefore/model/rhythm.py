"""Budgets and deadlines from evidence: how a source has come so far says when to expect it.

Moments are epoch milliseconds.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, timedelta, tzinfo
from itertools import pairwise
from statistics import fmean, median, median_low, mode
from typing import NamedTuple

from bestbefore.dates.calendars import Calendar, calendar_name
from bestbefore.dates.moments import DAY, HOUR, MINUTE, from_ms, zone
from bestbefore.dates.parser import DateParser, read_alone
from bestbefore.dates.words import counted, roughly
from bestbefore.errors import ConfigError
from bestbefore.model.budget import Budget
from bestbefore.model.deadline import Arrival, Deadline

FEWEST_RELEASES = 8  # fewer gaps say too little about a rhythm
RECENT_RELEASES = 101  # a hundred gaps, enough for a 98th percentile
USUAL_CALENDARS = ("ECB", "NYSE", "US", "GB-ENG")

_TWO_WEEKENDS_MS = 15 * DAY
_NIGHTS = 3  # so that two stalls do not pass for a daily pause
_MARGIN = 1.25  # for a release that is a little later than any before
_SHORT_HISTORY_RELEASES, _SHORT_HISTORY_MARGIN = 20, 1.5  # a few gaps seldom hold a long one
# One zone for each common rule of daylight saving. A history cannot tell London from Berlin.
_USUAL_ZONES = ("America/New_York", "Europe/Berlin", "Australia/Sydney")
_CALENDARS_BY_REGION = {"America": ("US", "NYSE"), "Europe": ("ECB", "GB-ENG")}
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MINUTES_IN_DAY = DAY // MINUTE
_STEP_MINUTES = 5  # a proposed time of day is a round one
_SHORTEST_MONTH_DAYS = 28  # a cron line for a later day would skip some months
_SPARE_MS = HOUR // 2  # added to the lateness that the grace must cover
_LONGEST_GRACE_IN_GAPS = 1 / 3  # a source that needs more keeps no schedule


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


class Proposal(NamedTuple):
    """A deadline, and how it would have done on the `gaps` between the recent arrivals."""

    deadline: Deadline
    days: str  # in words, such as "each Thursday"
    timezone: str | None  # None if the seed's own will do
    gaps: int
    misses: int
    budget_alarms: int
    sooner_ms: int  # than the budget would have noticed a stall, on average

    def settings(self) -> dict[str, str]:
        """Return the settings that declare it."""
        settings = {
            "due": self.deadline.cron,
            "grace": f"{self.deadline.grace_ms // HOUR}h",
            "timezone": self.timezone,
            "calendar": self.deadline.calendar.name,
        }
        return {name: value for name, value in settings.items() if value}

    def evidence(self) -> str:
        """Return two sentences: when the source comes, and how the deadline would have done."""
        return (
            f"It comes {self.days}. This deadline was missed {counted(self.misses, 'time')} in"
            f" {self.gaps} (the budget: {self.budget_alarms}),"
            f" and notices a stall {roughly(self.sooner_ms // MINUTE)} sooner."
        )


def propose_deadline(
    arrivals: Sequence[int], declared: Calendar, budget: Budget, *, other_zones: bool
) -> Proposal | None:
    """Return the deadline that would have noticed a stall soonest, or None if the budget is best.

    `arrivals` are distinct and in order. A deadline must have raised no more alarms on them than
    the budget. A declared calendar is kept; so is the zone, unless `other_zones` may be tried.
    """
    arrivals = arrivals[-RECENT_RELEASES:]
    if len(arrivals) < FEWEST_RELEASES:
        return None
    own_zone = declared.zone or UTC
    timezone = _steadier_zone(arrivals, own_zone) if other_zones else None
    local = zone(timezone) if timezone else own_zone
    hour, minute = divmod(_usual_minute(arrivals, local), 60)
    proposals = []
    for cron_days, words in _day_patterns(arrivals, local):
        for name in _calendar_names(cron_days, declared, local):
            deadline = Deadline(Calendar(name, local), f"{minute} {hour} {cron_days}")
            if proposal := _replayed(deadline, words, timezone, arrivals, budget):
                proposals.append(proposal)
    return max(proposals, key=lambda proposal: proposal.sooner_ms, default=None)


def are_day_labels(dates: Sequence[int], declared: Calendar) -> bool:
    """Return whether most dates lie at a day's edge, and so name a day and not an arrival."""
    for local in (declared.zone or UTC, UTC, *map(zone, _USUAL_ZONES)):
        at_edge = sum(_minute_of_day(date, local) in (0, _MINUTES_IN_DAY - 1) for date in dates)
        if 2 * at_edge > len(dates):
            return True
    return False


def _replayed(
    deadline: Deadline, days: str, timezone: str | None, arrivals: Sequence[int], budget: Budget
) -> Proposal | None:
    """Return the deadline with the grace that it needs, or None if it is no better a guard."""
    gaps = list(pairwise(arrivals))
    lateness, leads = [], []
    for earlier, later in gaps:
        window = deadline.pending(Arrival(earlier, seen=True))
        assert window  # a cron line never runs out
        lateness.append(later - window.due)
        leads.append(earlier + budget.span(earlier) - window.due)
    alarms = sum(budget.is_exceeded(earlier, later) for earlier, later in gaps)
    to_cover_ms = sorted(lateness, reverse=True)[min(alarms, len(gaps) - 1)]
    grace_ms = max(to_cover_ms, 0) + _SPARE_MS
    grace_ms += -grace_ms % HOUR
    sooner_ms = int(fmean(leads)) - grace_ms
    if sooner_ms < MINUTE or grace_ms > _LONGEST_GRACE_IN_GAPS * _usual_gap_ms(arrivals):
        return None
    misses = sum(late > grace_ms for late in lateness)
    deadline = replace(deadline, grace_ms=grace_ms)
    return Proposal(deadline, days, timezone, len(gaps), misses, alarms, sooner_ms)


def _day_patterns(arrivals: Sequence[int], local: tzinfo) -> Iterator[tuple[str, str]]:
    """Yield the days that suit the usual gap: a cron line's last three fields, and in words."""
    days = [from_ms(arrival).astimezone(local).date() for arrival in arrivals]
    gap_days = round(_usual_gap_ms(arrivals) / DAY)
    if gap_days == 1:
        yield "* * *", "every day"
        yield "* * MON-FRI", "each business day"
    elif 6 <= gap_days <= 8:
        weekday = _WEEKDAYS[mode(day.weekday() for day in days)]
        yield f"* * {weekday[:3].upper()}", f"each {weekday}"
    elif 27 <= gap_days <= 35:  # four weeks or five, for a source that keeps a weekday
        if (usual := mode(day.day for day in days)) <= _SHORTEST_MONTH_DAYS:
            yield f"{usual} * *", f"around day {usual} of each month"
        yield "L * *", "around the last day of each month"


def _calendar_names(cron_days: str, declared: Calendar, local: tzinfo) -> Sequence[str | None]:
    """Return the calendars to try, with none first so that it wins a tie."""
    if cron_days == "* * *":  # under a calendar, that would mean each business day
        return [] if declared.name else [None]
    nearby = _CALENDARS_BY_REGION.get(str(local).partition("/")[0], USUAL_CALENDARS)
    return [declared.name] if declared.name else [None, *nearby]


def _steadier_zone(arrivals: Sequence[int], own: tzinfo) -> str | None:
    """Return a zone in which the time of day varies under half as much as in `own`, if any."""
    best = min(_USUAL_ZONES, key=lambda name: _spread_minutes(arrivals, zone(name)))
    is_steadier = 2 * _spread_minutes(arrivals, zone(best)) < _spread_minutes(arrivals, own)
    return best if is_steadier else None


def _spread_minutes(arrivals: Sequence[int], local: tzinfo) -> float:
    """Return the mean distance from the usual time of day, counting an hour at most for each."""
    minutes = [_minute_of_day(arrival, local) for arrival in arrivals]
    usual = median_low(minutes)
    return fmean(min(abs(minute - usual), 60) for minute in minutes)


def _usual_minute(arrivals: Sequence[int], local: tzinfo) -> int:
    """Return the median minute of the day, rounded down so that it stays within the day."""
    usual = median_low(_minute_of_day(arrival, local) for arrival in arrivals)
    return usual - usual % _STEP_MINUTES


def _minute_of_day(moment: int, local: tzinfo) -> int:
    clock = from_ms(moment).astimezone(local)
    return clock.hour * 60 + clock.minute


def _usual_gap_ms(arrivals: Sequence[int]) -> float:
    return median(later - earlier for earlier, later in pairwise(arrivals))
