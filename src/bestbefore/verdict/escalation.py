"""`escalate`: stale content that becomes critical. It is applied to a check after `judge`."""

from collections.abc import Collection

from msgspec import UNSET

from bestbefore.dates.moments import MINUTE
from bestbefore.model.budget import Budget
from bestbefore.model.seed import Seed
from bestbefore.verdict.check import Check
from bestbefore.verdict.clocks.reading import ClockReading
from bestbefore.verdict.judge import Facts, read_clocks, read_whole_clocks


def escalate(seed: Seed, check: Check, facts: Facts, now: int) -> None:
    """Make a degraded check critical, if one of the seed's own content clocks ran out long ago.

    A clock without a usable date ran out at no known moment, so only `escalate = true` counts it.
    """
    if not seed.escalate or check.severity != "degraded" or not escalates(seed, check, facts, now):
        return
    check.severity = "critical"
    if _wait(seed, check):
        check.reason += f" It is critical, as it has been stale for {seed.escalate} or more."


def escalates(
    seed: Seed, check: Check, facts: Facts, now: int, without_parts: Collection[str] = ()
) -> bool:
    """Return whether a content clock has been spent for as long as the seed's `escalate` asks."""
    readings = read_whole_clocks(seed, facts, now) if check.parts else read_clocks(seed, facts, now)
    deadlines = [r.deadline for r in readings if r.spent and r.kind.of_content]
    parts = check.parts or {}
    for name in check.stale_parts or ():
        part = parts[name]
        if name in without_parts or part.max_content_age_min is UNSET:
            continue
        if part.newest_item_at is None or part.content_age_min is None:
            deadlines.append(None)
        else:
            deadlines.append(part.newest_item_at + part.max_content_age_min * MINUTE)
    if (wait := _wait(seed, check)) is None:
        return bool(deadlines)
    return any(deadline and now >= deadline + wait.ms for deadline in deadlines)


def critical_from(seed: Seed, check: Check, reading: ClockReading, now: int) -> int | None:
    """Return from when a spent content clock escalates, in epoch milliseconds; None for never."""
    if not (seed.escalate and reading.spent):
        return None
    if (wait := _wait(seed, check)) is None:
        return min(reading.deadline or now, now)
    return reading.deadline + wait.ms if reading.deadline else None


def _wait(seed: Seed, check: Check) -> Budget | None:
    """Return how long content must have been stale to escalate; None for at once."""
    is_empty = seed.empty_is_stale and check.records == 0  # older than any budget
    return seed.escalate if isinstance(seed.escalate, Budget) and not is_empty else None
