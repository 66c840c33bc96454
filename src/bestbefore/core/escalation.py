"""`escalate`: stale content that becomes critical. It is applied to a check after `judge`."""

from bestbefore.core.budget import Budget
from bestbefore.core.check import Check
from bestbefore.core.seed import Seed
from bestbefore.core.verdict import Facts, read_clocks


def escalate(seed: Seed, check: Check, facts: Facts, now: int) -> None:
    """Make a degraded check critical, if one of the seed's own content clocks ran out long ago.

    A clock without a usable date ran out at no known moment, so only `escalate = true` counts it.
    """
    if not seed.escalate or check.severity != "degraded":
        return
    spent = [r for r in read_clocks(seed, facts, now) if r.spent and r.kind.of_content]
    is_empty = seed.origin.empty_is_stale and check.records == 0  # older than any budget
    if is_empty or not isinstance(seed.escalate, Budget):
        if spent:
            check.severity = "critical"
    elif any(r.deadline and now >= r.deadline + seed.escalate.ms for r in spent):
        check.severity = "critical"
        check.reason += f" It is critical, as it has been stale for {seed.escalate} or more."
