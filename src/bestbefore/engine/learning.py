"""A seed's silence budget, from its own past."""

from collections.abc import Sequence
from itertools import pairwise

from bestbefore.dates.moments import DAY
from bestbefore.engine.state import SeedState
from bestbefore.errors import StoreError
from bestbefore.model.budget import Budget
from bestbefore.model.rhythm import from_dates, from_releases
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import SeedLog
from bestbefore.store.keys import own_key
from bestbefore.store.store import Store
from bestbefore.verdict.records import HISTORY_LIMIT, Advance, PublishState


def silence_from(seed: Seed, advances: Sequence[int], memory: PublishState) -> Budget | None:
    """Return a budget from its advances or, until there are enough, from its content's dates."""
    turn = 0 if seed.watched else seed.schedule.two_runs().ms // 2  # by which we may be late
    learnt = from_releases(advances, seed.business_calendar, min(turn, DAY))
    if learnt and advances[-1] - advances[0] < DAY and len(advances) < HISTORY_LIMIT:
        return Budget(max(learnt.ms, DAY))  # its first night is still to come
    return learnt or from_dates(memory.releases, seed.business_calendar, min(turn, DAY))


def learnt_silence(
    seed: Seed, store: Store, before: SeedState, after: SeedState
) -> tuple[str, str | None] | None:
    """Return the budget for `max_silence = "auto"` and its calendar, or None if there is none yet.

    Only an advance teaches, so a stall never stretches it.
    """
    progress, known = after.memory.progress, before.record.learnt if before.record else None
    if not (seed.learns_silence and progress):
        return None
    if known and before.record and before.record.last.advanced_at == progress.advanced_at:
        return known
    advances = []
    if progress.seen:
        try:
            stored = store.entries(own_key(seed, "advances"), Advance, HISTORY_LIMIT)
        except StoreError as error:
            SeedLog(seed.name).warning("its silence budget stays as it was: %s", error)
            return known
        advances = sorted({progress.advanced_at, *(advance.at for advance in stored)})
    budget = silence_from(seed, advances, after.memory)
    longest = max((later - earlier for earlier, later in pairwise(advances)), default=0)
    if budget is None and seed.max_silence and 2 * longest > seed.max_silence.ms:
        budget = Budget(2 * longest // DAY * DAY)
    return (str(budget), budget.calendar.name) if budget else None
