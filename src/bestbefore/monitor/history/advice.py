"""A seed's budgets beside those that its past suggests, and a deadline; each replayed on it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from bestbefore.dates.moments import DAY, HOUR
from bestbefore.engine.state import silence_from
from bestbefore.model.budget import Budget
from bestbefore.model.rhythm import FEWEST_RELEASES, Proposal, are_day_labels, propose_deadline
from bestbefore.model.seed import Seed
from bestbefore.store.keys import own_key
from bestbefore.store.store import Store, decoded
from bestbefore.verdict.clocks.ages import content_budget, silence_budget
from bestbefore.verdict.records import HISTORY_LIMIT, Advance, PublishState, RunRecord

Gaps = Sequence[tuple[int, int]]  # when a clock started, and when it was next reset


class Advice(NamedTuple):
    """One budget setting of a seed, with the evidence for a better value."""

    setting: str
    present: Budget | None
    suggested: Budget | None  # None if there is too little history
    gaps: Gaps
    observed: bool  # the gaps are between advances that we saw, not between the content's dates
    since: int | None  # when its clock was last reset, in epoch ms

    def is_spent(self, now: int) -> bool:
        """Return whether the suggested budget would have run out already."""
        budget, since = self.suggested, self.since
        return bool(budget and since and budget.is_exceeded(since, now))

    def alarms(self, budget: Budget) -> int:
        """Return how many of the gaps were longer than the budget."""
        return sum(budget.is_exceeded(start, end) for start, end in self.gaps)


class Arrivals(NamedTuple):
    """What is stored of a seed's releases."""

    memory: PublishState
    record: RunRecord | None
    advances: Sequence[Advance]

    @property
    def times(self) -> list[int]:
        """The moments of the advances: distinct epoch ms, in order."""
        return sorted({advance.at for advance in self.advances})

    @property
    def has_enough_advances(self) -> bool:
        """Whether advice can go by them, and needs no dates of the content."""
        return len(self.times) >= FEWEST_RELEASES


def read_past(seed: Seed, store: Store) -> Arrivals:
    keys = [own_key(seed, "memory"), own_key(seed, "run")]
    values, _ = store.read(keys)
    return Arrivals(
        decoded(values[0], PublishState, keys[0]) or PublishState(),
        decoded(values[1], RunRecord, keys[1]),
        store.entries(own_key(seed, "advances"), Advance, HISTORY_LIMIT),
    )


def advise_deadline(seed: Seed, past: Arrivals) -> Proposal | None:
    """Return a deadline that beats the suggested silence budget, for a seed that has none."""
    budget = silence_from(seed, past.times, past.memory)
    if seed.due or budget is None:
        return None
    days, other_zones = seed.business_calendar, seed.timezone == "UTC"
    if past.has_enough_advances:
        return propose_deadline(past.times, days, budget, other_zones=other_zones)
    if seed.period or are_day_labels(past.memory.releases, days):
        return None
    proposal = propose_deadline(past.memory.releases, days, budget, other_zones=other_zones)
    # The few advances that were seen may show that items appear long after their dates.
    lags = [a.at - a.newest_item_at for a in past.advances if a.newest_item_at]
    turn_ms = seed.schedule.two_runs().ms // 2
    if proposal and lags and min(lags) > proposal.deadline.grace_ms + turn_ms:
        return None
    return proposal


def advise(seed: Seed, past: Arrivals) -> Iterator[Advice]:
    """Yield advice on `max_silence`, on `max_content_age` or on both, as the seed uses them."""
    memory, advances, times = past.memory, past.advances, past.times
    present = silence_budget(seed, past.record)
    last = past.record.last if past.record else None
    observed = past.has_enough_advances or len(times) > len(memory.releases)
    gaps = list(pairwise(times if observed else memory.releases))
    silence = silence_from(seed, times, memory)
    if present or not seed.max_content_age:
        yield Advice(
            "max_silence", present, silence, gaps, observed, last.advanced_at if last else None
        )
    if not seed.max_content_age:
        return
    # An item is already old when it appears, and the newest one must last until the next does.
    lags = [a.at - a.newest_item_at for a in advances if a.newest_item_at]
    if observed:
        gaps = [(a.newest_item_at, b.at) for a, b in pairwise(advances) if a.newest_item_at]
    lag = max(int(median(lags or [0])), 0)
    lag += -lag % (DAY if lag > 3 * DAY else HOUR)
    age = silence and replace(silence, ms=silence.ms + lag)
    present = content_budget(seed, past.record)
    yield Advice(
        "max_content_age", present, age, gaps, observed, last.newest_item_at if last else None
    )


class Suggestions(NamedTuple):
    """`is_observed` says that the deadline goes by advances that we saw, and not by dates."""

    budgets: list[Advice]
    deadline: Proposal | None
    is_observed: bool


def suggestions(seed: Seed, store: Store) -> Suggestions:
    past = read_past(seed, store)
    budgets, deadline = list(advise(seed, past)), advise_deadline(seed, past)
    return Suggestions(budgets, deadline, past.has_enough_advances)
