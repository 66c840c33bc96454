"""A seed's silence budget, from its own past."""

from collections.abc import Sequence
from itertools import pairwise

from bestbefore.dates.moments import DAY
from bestbefore.model.budget import Budget
from bestbefore.model.rhythm import from_dates, from_releases
from bestbefore.model.seed import Seed
from bestbefore.verdict.progress import Progress
from bestbefore.verdict.records import HISTORY_LIMIT, PublishState, RunRecord


def silence_from(seed: Seed, advances: Sequence[int], memory: PublishState) -> Budget | None:
    """Return a budget from its advances or, until there are enough, from its content's dates."""
    turn = 0 if seed.watched else seed.schedule.two_runs().ms // 2  # by which we may be late
    learnt = from_releases(advances, seed.business_calendar, min(turn, DAY))
    if learnt and advances[-1] - advances[0] < DAY and len(advances) < HISTORY_LIMIT:
        return Budget(max(learnt.ms, DAY))  # its first night is still to come
    return learnt or from_dates(memory.releases, seed.business_calendar, min(turn, DAY))


def has_news(record: RunRecord | None, progress: Progress) -> bool:
    """Return whether there is anything to learn. Only an advance teaches, so no stall does."""
    return not (record and record.learnt and record.last.advanced_at == progress.advanced_at)


def learnt_silence(
    seed: Seed, record: RunRecord | None, memory: PublishState, stored: Sequence[int] | None
) -> tuple[str, str | None] | None:
    """Return the budget for `max_silence = "auto"` and its calendar, or None if there is none yet.

    `record` is the one from before this run. Without the `stored` advances, its budget stands.
    """
    if not (seed.learns_silence and (progress := memory.progress)):
        return None
    if not has_news(record, progress) or (progress.seen and stored is None):
        return record.learnt if record else None
    advances = sorted({progress.advanced_at, *(stored or ())}) if progress.seen else []
    budget = silence_from(seed, advances, memory)
    longest = max((later - earlier for earlier, later in pairwise(advances)), default=0)
    if budget is None and seed.max_silence and 2 * longest > seed.max_silence.ms:
        budget = Budget(2 * longest // DAY * DAY)
    return (str(budget), budget.calendar.name) if budget else None
