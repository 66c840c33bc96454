"""Finding the schedule that a history of arrivals keeps, to propose it as a deadline.

Moments are epoch milliseconds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, tzinfo
from itertools import pairwise
from statistics import fmean, median, median_low, mode
from typing import NamedTuple

from bestbefore.dates.calendars import Calendar
from bestbefore.dates.moments import DAY, HOUR, MINUTE, from_ms, zone
from bestbefore.dates.words import counted, roughly
from bestbefore.model.budget import Budget
from bestbefore.model.deadline import Arrival, Deadline
from bestbefore.model.rhythm import FEWEST_RELEASES, RECENT_RELEASES, USUAL_CALENDARS

# One zone for each common rule of daylight saving. A history cannot tell London from Berlin.
_USUAL_ZONES = ("America/New_York", "Europe/Berlin", "Australia/Sydney")
_CALENDARS_BY_REGION = {"America": ("US", "NYSE"), "Europe": ("ECB", "GB-ENG")}
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MINUTES_IN_DAY = DAY // MINUTE
_STEP_MINUTES = 5  # a proposed time of day is a round one
_SHORTEST_MONTH_DAYS = 28  # a cron line for a later day would skip some months
_SPARE_MS = HOUR // 2  # added to the lateness that the grace must cover
_LONGEST_GRACE_IN_GAPS = 1 / 3  # a source that needs more keeps no schedule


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
    alarms = sum(later - earlier > budget.span(earlier) for earlier, later in gaps)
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
    return (
        best if 2 * _spread_minutes(arrivals, zone(best)) < _spread_minutes(arrivals, own) else None
    )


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
