"""Asking a seed for the dates of what it fetched, and what they make of each part."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from bestbefore.core.envelope import PartMeta
from bestbefore.core.records import PublishState
from bestbefore.core.rhythm import RECENT_RELEASES
from bestbefore.core.seed import Seed
from bestbefore.core.words import counted
from bestbefore.dates.column import WHOLE, Column, Dated, DateSummary, dated
from bestbefore.errors import BestBeforeError
from bestbefore.http.conditional import Unchanged
from bestbefore.runner.merging import Merge
from bestbefore.runtime.logs import SeedLog, describe

_REMEMBERED_READINGS = 4  # so that an odd answer or two do not make a frozen file look new


class Dating(NamedTuple):
    readings: dict[str, DateSummary]
    memory: PublishState
    warning: str | None = None  # the seed's hook failed


def read_dates(seed: Seed, raw: Any, merge: Merge, memory: PublishState, now: int) -> Dating:
    if seed.content_dates is None:
        return Dating({}, memory)
    if isinstance(raw, Unchanged):
        return Dating(
            {part: memory.readings[part][0].at(now) for part in memory.dated_parts}, memory
        )
    log = SeedLog(seed.name)
    # A part that is carried over is read as of its own fetch, so that it cannot ripen.
    fetched_at = {name: copy.fetched_at for name, copy in merge.copies.items()}
    now = max(fetched_at.values(), default=now)
    column = Column(seed.date_parser, now, first_dates=memory.first_dates, fetched_at=fetched_at)
    try:
        column.extend(_dates(seed, raw, merge))
    except BestBeforeError:
        raise
    except Exception as error:
        log.warning("content_dates failed, so nothing is dated: %s", describe(error))
        memory = replace(memory, dated_parts=[])
        return Dating({}, memory, f"content_dates failed: {describe(error)}")

    readings, remembered = column.readings(memory.readings, memory.day_first), dict(memory.readings)
    if left_out := column.left_out():
        reasons = ", ".join(f"{number:,} {reason}" for reason, number in left_out.items())
        log.warning("left out %s (%s)", counted(left_out.total(), "date"), reasons)
    for part, new in readings.items():
        others = [other for other in remembered.get(part, ()) if other.signature != new.signature]
        remembered[part] = [new, *others][:_REMEMBERED_READINGS]
    memory = replace(
        memory,
        readings=remembered,
        dated_parts=list(readings),
        releases=sorted({*memory.releases, *column.latest(RECENT_RELEASES)})[-RECENT_RELEASES:],
        first_dates=column.first_dates(),
        day_first=column.day_first,
    )
    return Dating(readings, memory)


def _dates(seed: Seed, raw: Any, merge: Merge) -> Iterator[Dated]:
    assert seed.content_dates
    dates = seed.content_dates(raw)
    if seed.parts and seed.max_part_age and not isinstance(dates, Mapping):
        # The hook does not say which dates are whose, so it is shown one part at a time.
        dates = {name: seed.content_dates(seed.combine(merge.parts(name))) for name in merge.copies}
    return dated(dates)


def describe_parts(
    seed: Seed,
    merge: Merge,
    readings: dict[str, DateSummary],
    earlier: dict[str, PartMeta],
    now: int,
) -> dict[str, PartMeta]:
    """The declared parts; and, where each has a budget, the groups that the dates fall into.

    `earlier` keeps a group that has vanished in sight, so that it goes stale.
    """
    groups = [name for name in (*readings, *earlier) if name != WHOLE and seed.max_part_age]
    parts = {}
    for name in dict.fromkeys([*seed.parts, *groups]):
        newest = readings[name].newest if name in readings else None
        if name in merge.copies:
            empty = seed.allow_empty and seed.origin.is_empty(merge.parts(name)[name].data)
            part = PartMeta(merge.copies[name].fetched_at, newest, empty=empty)
        elif name in readings and name not in seed.parts:
            part = PartMeta(now, newest)
        else:
            part = replace(earlier.get(name, PartMeta()))
        budget = seed.part_budget(name)
        part.max_content_age_min = budget.minutes(part.newest_item_at or now) if budget else None
        parts[name] = part
    return parts
