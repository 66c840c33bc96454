"""Lengths of time and counts, as a person would say them."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

from bestbefore.dates.moments import DAY, HOUR, MINUTE, MONTH, SECOND, YEAR, iso, to_ms

_LONGEST_NAME_CHARS = 60  # seven of them fit in a line of an alert
_UNITS = ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"), (SECOND, "second"), (1, "millisecond"))


def counted(number: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun: `1 day`, `1,200 records`."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"


def sentence(text: str) -> str:
    """Return text with a full stop, unless it already ends as a sentence does."""
    return text if text.endswith((".", "?", "!", "…")) else f"{text}."


def listed(names: Sequence[str], most: int = 4) -> str:
    """Return `a, b and c`; a list of more than `most` ends in `and 3 more`."""
    if len(names) > most:
        return f"{', '.join(names[: most - 1])} and {len(names) - most + 1} more"
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def clipped(name: str) -> str:
    """Return a name that a source chose, short enough to stand in a list.

    Its middle is left out, since ids that are URLs differ only at the end.
    """
    if len(name) <= _LONGEST_NAME_CHARS:
        return name
    half = _LONGEST_NAME_CHARS // 2
    return f"{name[:half]}…{name[1 - half :]}"


@lru_cache(maxsize=4096)
def exactly(ms: int) -> str:
    """Return milliseconds as `9 days` or `1 day 12 hours`, with nothing rounded away."""
    if ms >= YEAR:
        for size, unit in ((YEAR, "year"), (MONTH, "month")):
            if ms % size == 0:
                return counted(ms // size, unit)
    words = []
    for size, unit in _UNITS:
        number, ms = divmod(ms, size)
        if number:
            words.append(counted(number, unit))
    return " ".join(words) or "0 minutes"


@lru_cache(maxsize=16384)
def roughly(age_min: int) -> str:
    """Return an age in minutes in the one unit that suits it, rounded down: `11 days`."""
    ms = age_min * MINUTE
    if ms < MINUTE:
        return "under a minute"
    if ms < 2 * HOUR:
        return counted(age_min, "minute")
    if ms < 2 * DAY:
        return counted(ms // HOUR, "hour")
    if ms < YEAR:
        return counted(ms // DAY, "day")
    if ms < 4 * YEAR:
        return counted(ms // MONTH, "month")
    return counted(ms // YEAR, "year")


def in_two_units(length_min: int) -> str:
    """Return minutes as `3 days 18 hours` or `2 hours 5 minutes`, rounded down."""
    ms = length_min * MINUTE
    return exactly(ms - ms % HOUR if ms > DAY else ms)


@lru_cache(maxsize=16384)
def ago(age_min: int) -> str:
    """Return an age in minutes as `11 days ago`, or `just now`."""
    return f"{roughly(age_min)} ago" if age_min else "just now"


def beyond(age_min: int, budget_min: int) -> str:
    """Return `roughly`, or `over 9 days` where rounding would hide that the budget is spent."""
    words = roughly(age_min)
    return f"over {words}" if words == roughly(budget_min) else words


def briefly(age_min: int) -> str:
    """Return an age in minutes as `11d`: the same as `roughly`, where room is short."""
    number, _, unit = roughly(age_min).partition(" ")
    return f"{number}{'mo' if unit.startswith('mo') else unit[0]}" if age_min else "<1m"


def briefly_both(age_min: int, budget_min: int) -> tuple[str, str]:
    """Return an age and its budget as `briefly` does; in a finer unit if they would look equal."""
    words = briefly(age_min), briefly(budget_min)
    if words[0] != words[1] or age_min == budget_min:
        return words
    for size, unit in ((DAY, "d"), (HOUR, "h")):
        age, budget = age_min * MINUTE // size, budget_min * MINUTE // size
        if age != budget:
            return f"{age}{unit}", f"{budget}{unit}"
    return f"{'over' if age_min > budget_min else 'under'} {words[0]}", words[1]


def day_in_words(day: datetime, now: int) -> str:
    """Return `31 May`; with its year, if it is most of a year from the epoch ms `now`."""
    return f"{day.day} {day:%B}" + (f" {day.year}" if abs(to_ms(day) - now) > 300 * DAY else "")


def day_or_time(ms: int) -> str:
    """Return an epoch ms as `2026-05-04` if it is a day's first or last, and else in full."""
    return iso(ms)[:10] if ms % DAY in (0, DAY - 1) else iso(ms)


def published(records: int | None, failed_parts: Sequence[str], verb: str = " published") -> str:
    """Return what a run did: `12 records published; no answer from who`."""
    unanswered = f"; no answer from {listed(failed_parts)}" if failed_parts else ""
    return f"{counted(records or 0, 'record')}{verb}{unanswered}"
