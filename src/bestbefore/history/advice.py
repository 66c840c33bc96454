"""A seed's budgets beside those that its past suggests, each replayed on that past."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from bestbefore.core.budget import Budget
from bestbefore.core.clocks import silence_budget
from bestbefore.core.records import HISTORY_LIMIT, Advance, PublishState, RunRecord
from bestbefore.core.rhythm import FEWEST_RELEASES
from bestbefore.core.seed import Seed
from bestbefore.dates.moments import DAY, HOUR
from bestbefore.runner.learning import silence_from
from bestbefore.stores.keys import own_key
from bestbefore.stores.store import Store, decoded

Gaps = Sequence[tuple[int, int]]  # when a clock started, and when it was next reset


class Advice(NamedTuple):
    """One budget setting of a seed, with the evidence for a better value."""

    setting: str
    present: Budget | None
    suggested: Budget | None  # None if there is too little history
    gaps: Gaps
    observed: bool  # the gaps are between advances that we saw, not between the content's dates

    def alarms(self, budget: Budget) -> int:
        """Return how many of the gaps were longer than the budget."""
        return sum(end - start > budget.span(start) for start, end in self.gaps)


def advise(seed: Seed, store: Store) -> Iterator[Advice]:
    """Yield advice on `max_silence`, on `max_content_age` or on both, as the seed uses them."""
    keys = [own_key(seed, "memory"), own_key(seed, "run")]
    values, _ = store.read(keys)
    memory = decoded(values[0], PublishState, keys[0]) or PublishState()
    present = silence_budget(seed, decoded(values[1], RunRecord, keys[1]))
    advances = store.entries(own_key(seed, "advances"), Advance, HISTORY_LIMIT)
    times = sorted({advance.at for advance in advances})
    observed = len(times) >= FEWEST_RELEASES or len(times) > len(memory.releases)
    gaps = list(pairwise(times if observed else memory.releases))
    silence = silence_from(seed, times, memory)
    if present or not seed.max_content_age:
        yield Advice("max_silence", present, silence, gaps, observed)
    if not seed.max_content_age:
        return
    # An item is already old when it appears, and the newest one must last until the next does.
    lags = [a.at - a.newest_item_at for a in advances if a.newest_item_at]
    if observed:
        gaps = [(a.newest_item_at, b.at) for a, b in pairwise(advances) if a.newest_item_at]
    lag = max(int(median(lags or [0])), 0)
    lag += -lag % (DAY if lag > 3 * DAY else HOUR)
    age = silence and replace(silence, ms=silence.ms + lag)
    yield Advice("max_content_age", seed.max_content_age, age, gaps, observed)
