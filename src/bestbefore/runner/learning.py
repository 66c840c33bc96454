"""A seed's silence budget, from its own past."""

from collections.abc import Sequence
from itertools import pairwise

from bestbefore.core.budget import Budget
from bestbefore.core.records import HISTORY_LIMIT, Advance, PublishState, RunRecord
from bestbefore.core.rhythm import from_dates, from_releases
from bestbefore.core.seed import Seed
from bestbefore.dates.moments import DAY
from bestbefore.errors import StoreError
from bestbefore.runtime.logs import SeedLog
from bestbefore.stores.keys import own_key
from bestbefore.stores.store import Store


def silence_from(seed: Seed, advances: Sequence[int], memory: PublishState) -> Budget | None:
    """From its advances; until there are enough of them, from the dates that it has held."""
    turn = 0 if seed.watched else seed.schedule.two_runs().ms // 2  # by which we may be late
    learnt = from_releases(advances, seed.business_calendar, min(turn, DAY))
    return learnt or from_dates(memory.releases, seed.business_calendar, min(turn, DAY))


def learn(
    seed: Seed, store: Store, record: RunRecord, earlier: RunRecord | None, memory: PublishState
) -> None:
    """For `max_silence = "auto"`. Only an advance teaches, so a stall never stretches it."""
    progress = memory.progress
    if not (seed.learns_silence and progress):
        record.learnt = None
        return
    if record.learnt and earlier and earlier.last.advanced_at == progress.advanced_at:
        return
    advances = []
    if progress.seen:
        try:
            stored = store.entries(own_key(seed, "advances"), Advance, HISTORY_LIMIT)
        except StoreError as error:
            SeedLog(seed.name).warning("its silence budget stays as it was: %s", error)
            return
        advances = sorted({progress.advanced_at, *(advance.at for advance in stored)})
    budget = silence_from(seed, advances, memory)
    longest = max((later - earlier for earlier, later in pairwise(advances)), default=0)
    if budget is None and seed.max_silence and 2 * longest > seed.max_silence.ms:
        budget = Budget(2 * longest // DAY * DAY)
    record.learnt = (str(budget), budget.calendar.name) if budget else None
