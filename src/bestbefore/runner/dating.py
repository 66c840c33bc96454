"""Asking a seed for the dates of what it fetched."""

from typing import Any

from msgspec.structs import replace

from bestbefore.core.dates.column import Column, dated
from bestbefore.core.errors import BestBeforeError
from bestbefore.core.records import Memory
from bestbefore.core.seed import Seed
from bestbefore.core.words import counted
from bestbefore.logs import describe
from bestbefore.runner.context import SeedLog


def read_dates(seed: Seed, raw: Any, memory: Memory, now: int) -> tuple[Memory, str | None]:
    """The memory with this fetch's readings in it, and a warning if the seed's hook failed."""
    if seed.content_dates is None:
        return memory, None
    log = SeedLog(seed.name)
    column = Column(seed.spelling, now, first_dates=memory.first_dates)
    try:
        column.extend(dated(seed.content_dates(raw)))
    except BestBeforeError:
        raise
    except Exception as error:
        log.warning("content_dates failed, so nothing is dated: %s", describe(error))
        return replace(memory, readings={}), f"content_dates failed: {describe(error)}"

    readings = column.readings(memory.day_first)
    if left_out := column.left_out():
        reasons = ", ".join(f"{number:,} {reason}" for reason, number in left_out.items())
        log.warning("left out %s (%s)", counted(left_out.total(), "date"), reasons)
    settled = {part: new.since(memory.readings.get(part), now) for part, new in readings.items()}
    first_dates = column.first_dates()
    return replace(
        memory, readings=settled, first_dates=first_dates, day_first=column.day_first
    ), None
