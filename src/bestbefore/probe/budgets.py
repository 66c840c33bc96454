"""The schedule, budgets, deadline and guards that go with what a probe found."""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from bestbefore.dates.moments import DAY, HOUR, zone
from bestbefore.dates.parser import DateParser, read_alone
from bestbefore.fetch.download import is_url
from bestbefore.model.budget import Budget
from bestbefore.model.rhythm import (
    Proposal,
    are_day_labels,
    from_dates,
    may_lack_a_weekend,
    propose_deadline,
)
from bestbefore.probe import Finding

# A file shows its periods, but not how late each came. These ages allow for a statistics office.
_AGE_AND_SILENCE_BY_PERIOD = {
    "week": ("28d", "12d"),
    "month": ("120d", "50d"),
    "quarter": ("240d", "120d"),
    "half": ("15mo", "8mo"),
    "year": ("36mo", "14mo"),
}
_DAYS_IN = {
    "month": range(28, 32),
    "quarter": range(89, 93),
    "half": range(181, 185),
    "year": range(365, 367),
}
_FEWEST_RECORDS = 20  # fewer may halve by chance
_LONGEST_WINDOW_MS = 35 * DAY  # "the last month" is the longest window in common use
_FEWEST_DATES_OF_A_SERIES = 10
_SHORTEST_SERIES_MS = 2 * DAY  # "today so far" starts again every night
_ACTIVE_THINGS = re.compile(
    r"(?<![a-z])(active|ongoing|unresolved|alerts?|warnings|advisories|incidents|outages"
    r"|jobs|vacancies|listings|(state|status)=open)(?![a-z])",
    re.IGNORECASE,
)


def _gaps_ms(finding: Finding) -> list[int]:
    return [later - earlier for earlier, later in pairwise(finding.releases)]


def _period_of(finding: Finding) -> str | None:
    """Return how often figures come: as the dates are spaced, or else as they are written.

    A quarter may be written as its last month, and a year as its last day.
    """
    days = [round(gap / DAY) for gap in _gaps_ms(finding)]
    if len(days) > 1 and finding.unit != "instant":
        for period, lengths in _DAYS_IN.items():
            if all(gap in lengths for gap in days):
                return period
            if finding.unit == "month" and min(days) in lengths:  # some figures are missing
                return period
    return finding.unit if finding.unit in _AGE_AND_SILENCE_BY_PERIOD else None


def suggestion(finding: Finding) -> Budget | None:
    """Return a budget for the newest item's age, or None if there are too few dates."""
    if finding.kind == "portal":  # its dates are of many data sets, and make no rhythm
        return None
    if period := _period_of(finding):
        return Budget.parse(_AGE_AND_SILENCE_BY_PERIOD[period][0])
    # We see an item up to an hour late; and a day's figure often appears the day after.
    slack_ms = HOUR if finding.unit == "instant" else DAY // 2
    budget = from_dates(finding.releases, finding.seed.business_calendar, slack_ms)
    if budget is None:
        return None
    unit = DAY if budget.business_days or budget.ms > DAY else HOUR
    rounded_ms = budget.ms + -budget.ms % unit
    if budget.business_days:
        return replace(budget, ms=0, business_days=budget.business_days + rounded_ms // DAY)
    return Budget(rounded_ms)


def deadline_for(finding: Finding) -> Proposal | None:
    """Return the deadline that its dates keep, if they are moments and not days or periods."""
    days, budget = finding.seed.business_calendar, suggestion(finding)
    if finding.unit != "instant" or budget is None or are_day_labels(finding.releases, days):
        return None
    days = replace(days, name=days.name or budget.calendar.name)  # the seed has one calendar
    other_zones = "timezone" not in finding.settings and _dates_name_their_zone(finding)
    return propose_deadline(finding.releases, days, budget, other_zones=other_zones)


def _dates_name_their_zone(finding: Finding) -> bool:
    """Return whether a `timezone` would leave its dates as they are."""
    here = finding.seed.date_parser
    elsewhere = DateParser(zone("Asia/Tokyo"), finding.seed.date_format)
    return all(read_alone(date, here) == read_alone(date, elsewhere) for date in finding.written)


def budgets_for(finding: Finding) -> tuple[dict[str, Any], str]:
    """Return the budget settings, and a comment that says where they come from."""
    if finding.kind == "portal":
        return {"every": "6h"}, "Each data set is judged by the frequency that it declares."
    if finding.newest is None:
        return {"max_silence": "auto"}, "It has no dates, so it is judged by how often it changes."
    if period := _period_of(finding):
        age, silence = _AGE_AND_SILENCE_BY_PERIOD[period]
        settings = {"every": "12h", "max_content_age": age, "max_silence": silence}
        return settings, f"Usual allowances for figures that come once a {period}, and late."
    if (budget := suggestion(finding)) is None:
        note = "A guess, for want of history: `bestbefore suggest` will know better."
        days = max([30, *(2 * gap // DAY for gap in _gaps_ms(finding))])
        return {"max_content_age": f"{days}d"}, note
    calendar = {"calendar": budget.calendar.name} if budget.calendar.name else {}
    note = f"From the gaps between its last {len(finding.releases)} dates."
    if may_lack_a_weekend(finding.releases):
        note = "At least 3 days, as its dates span too few days to show a weekend."
    return calendar | {"max_content_age": str(budget)}, note


def reject_for(finding: Finding) -> dict[str, Any]:
    """Return the guards that an ordinary answer of this source should never trip."""
    reject: dict[str, Any] = {}
    items_vanish = _lists_active_things(finding)
    if finding.records >= _FEWEST_RECORDS and not (items_vanish or _is_window(finding)):
        reject["shrink"] = "50%"
    if finding.newest is not None and finding.kind != "portal":  # its newest may be withdrawn
        if not items_vanish:
            reject["older"] = True
        reject["undated"] = True
    return reject


def _lists_active_things(finding: Finding) -> bool:
    """Return whether the source's name says that its items leave when they end, the newest too."""
    if finding.unit not in (None, "instant", "day"):  # monthly figures on jobs are no job board
        return False
    place = str(finding.settings[finding.kind])
    name = place if is_url(place) else Path(place).name
    return _ACTIVE_THINGS.search(f"{name} {finding.settings.get('items', '')}") is not None


def _is_window(finding: Finding) -> bool:
    """Return whether the items are the events of a short time, whose number swings."""
    if finding.newest is None or finding.oldest is None:
        return False
    span_ms = finding.newest - finding.oldest
    if span_ms > _LONGEST_WINDOW_MS:
        return False
    if span_ms < _SHORTEST_SERIES_MS or len(finding.releases) < _FEWEST_DATES_OF_A_SERIES:
        return True
    gaps = Counter(later - earlier for earlier, later in pairwise(finding.releases))
    is_evenly_spaced = max(gaps.values()) > gaps.total() / 2
    return not is_evenly_spaced
