"""The schedule, budgets and deadline that go with what a probe found."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

from bestbefore.dates.moments import DAY, HOUR
from bestbefore.model.budget import Budget
from bestbefore.model.rhythm import (
    Proposal,
    are_day_labels,
    from_dates,
    may_lack_a_weekend,
    propose_deadline,
)
from bestbefore.probe.survey import Survey

# A file shows its periods, but not how late each came. These ages allow for a statistics office.
_AGE_AND_SILENCE_BY_PERIOD = {
    "week": ("28d", "12d"),
    "month": ("120d", "50d"),
    "quarter": ("240d", "120d"),
    "half": ("15mo", "8mo"),
    "year": ("36mo", "14mo"),
}
_HOURS_UNTIL_LEARNT: dict[str | None, int] = {"instant": 36, "day": 5 * 24}  # for readings
_DAYS_IN = {
    "month": range(28, 32),
    "quarter": range(89, 93),
    "half": range(181, 185),
    "year": range(365, 367),
}
DEADLINE_CAVEAT = "If items appear later than their dates say, leave out `due` and `grace`."


def _gaps_ms(survey: Survey) -> list[int]:
    return [later - earlier for earlier, later in pairwise(survey.releases)]


def _period_of(survey: Survey) -> str | None:
    """Return how often figures come: as the dates are spaced, or else as they are written.

    A quarter may be written as its last month, and a year as its last day.
    """
    days = [round(gap / DAY) for gap in _gaps_ms(survey)]
    if len(days) > 1 and survey.unit != "instant":
        for period, lengths in _DAYS_IN.items():
            if all(gap in lengths for gap in days):
                return period
            if survey.unit == "month" and min(days) in lengths:  # some figures are missing
                return period
    return survey.unit if survey.unit in _AGE_AND_SILENCE_BY_PERIOD else None


def suggestion(survey: Survey) -> Budget | None:
    """Return a budget for the newest item's age, or None if there are too few dates."""
    if survey.kind == "portal":  # its dates are of many data sets, and make no rhythm
        return None
    if period := _period_of(survey):
        return Budget.parse(_AGE_AND_SILENCE_BY_PERIOD[period][0])
    # We see an item up to an hour late; and a day's figure often appears the day after.
    slack_ms = HOUR if survey.unit == "instant" else DAY // 2
    budget = from_dates(survey.releases, survey.seed.business_calendar, slack_ms)
    if budget is None:
        return None
    unit = DAY if budget.business_days or budget.ms > DAY else HOUR
    rounded_ms = budget.ms + -budget.ms % unit
    if budget.business_days:
        return replace(budget, ms=0, business_days=budget.business_days + rounded_ms // DAY)
    return Budget(rounded_ms)


def deadline_for(survey: Survey) -> Proposal | None:
    """Return the deadline that its dates keep, if they are moments and not days or periods."""
    days, budget = survey.seed.business_calendar, suggestion(survey)
    if survey.unit != "instant" or budget is None or are_day_labels(survey.releases, days):
        return None
    days = replace(days, name=days.name or budget.calendar.name)  # the seed has one calendar
    has_zones = survey.seed.date_parser.finds_zones_in(survey.written)
    other_zones = has_zones and "timezone" not in survey.settings
    return propose_deadline(survey.releases, days, budget, other_zones=other_zones)


def proposed(survey: Survey) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Return the budgets and the deadline for a new seed, and by setting where they come from."""
    budgets, note = budgets_for(survey)
    notes = {next((s for s in budgets if s.startswith(("max_", "min_"))), "every"): [note]}
    if proposal := deadline_for(survey):
        budgets |= proposal.settings()
        notes["due"] = [proposal.evidence(), DEADLINE_CAVEAT]
    return budgets, notes


def budgets_for(survey: Survey) -> tuple[dict[str, Any], str]:
    """Return the budget settings, and a comment that says where they come from."""
    if survey.kind == "portal":
        return {"every": "6h"}, "Each data set is judged by the frequency that it declares."
    if survey.ahead_ms is None:
        return _for_past_dates(survey)
    least = {"min_ahead": _least_ahead(survey)}
    note = "Its dates lie ahead, so it is stale when they run out."
    if survey.oldest is None or (survey.newest or 0) - survey.oldest < survey.ahead_ms:
        return least, note
    budgets, other_note = _for_past_dates(survey)
    return budgets | least, f"{other_note} {note}"


def _least_ahead(survey: Survey) -> str:
    """Return a quarter of how far its times reach now, up to a day; for days and periods, none."""
    assert survey.ahead_ms
    has_times = all(re.search(r"\d:\d\d|^\d{10}", str(date)) for date in survey.written)
    return f"{min(survey.ahead_ms // 4, DAY) // HOUR}h" if has_times else "0m"


def _for_past_dates(survey: Survey) -> tuple[dict[str, Any], str]:
    if survey.newest is None:
        return {"max_silence": "auto"}, "Without a date, it is judged by how often it changes."
    if period := _period_of(survey):
        age, silence = _AGE_AND_SILENCE_BY_PERIOD[period]
        settings = {"every": "12h", "max_content_age": age, "max_silence": silence}
        return settings, f"Usual allowances for figures that come once a {period}, and late."
    if (budget := suggestion(survey)) is None:
        hours = _HOURS_UNTIL_LEARNT.get(
            survey.unit if survey.table and survey.table.figures else ""
        )
        hours = max([hours or 14 * 24, *(2 * gap // HOUR for gap in _gaps_ms(survey))])
        first = f"{hours}h" if hours < 48 else f"{hours // 24}d"
        note = "One answer cannot show its rhythm, so this is learned from its first advances."
        return {"max_content_age": f"{first} then auto"}, note
    calendar = {"calendar": budget.calendar.name} if budget.calendar.name else {}
    note = f"From the gaps between its last {len(survey.releases)} dates."
    if may_lack_a_weekend(survey.releases):
        note = "At least 3 days, as its dates span too few days to show a weekend."
    return calendar | {"max_content_age": str(budget)}, note
