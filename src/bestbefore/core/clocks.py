"""A seed's clocks, each read against its budget."""

from bestbefore.core.budget import Budget
from bestbefore.core.check import Check
from bestbefore.core.envelope import Meta
from bestbefore.core.moments import MINUTE, age
from bestbefore.core.records import RunRecord
from bestbefore.core.seed import Seed
from bestbefore.core.words import ago, beyond, roughly


class Clocks:
    """Fills in a check's figures, and keeps a clause for the reason about each clock."""

    __slots__ = ("_check", "_now", "best_before", "fine", "run", "run_spent", "spent")

    def __init__(
        self, check: Check, seed: Seed, meta: Meta, record: RunRecord | None, now: int
    ) -> None:
        self._check = check
        self._now = now
        self.best_before: int | None = None
        self.spent: list[str] = []  # about the content; the run clock has a clause of its own
        self.fine: list[str] = []
        self._read_run_age(seed.max_stale, meta.fetched_at)
        if check.records or not seed.allow_empty:
            self._read_content_age(seed, meta)
        elif (budget := content_budget(seed, meta)) is not None:
            check.content_age_min = check.newest_item_at = check.oldest_item_at = None
            check.max_content_age_min = budget.minutes(now)

    def _start(self, since: int | None, budget: Budget) -> tuple[int | None, int]:
        """The clock's age and its budget, in minutes."""
        elapsed = age(since, self._now)
        if since is None or elapsed is None:
            return None, budget.minutes(self._now)
        allowed = budget.minutes(since)
        deadline = since + allowed * MINUTE
        if self.best_before is None or deadline < self.best_before:
            self.best_before = deadline
        return elapsed, allowed

    def _read_run_age(self, budget: Budget, fetched_at: int | None) -> None:
        elapsed, allowed = self._start(fetched_at, budget)
        self._check.seed_age_min, self._check.max_stale_min = elapsed, allowed
        self.run_spent = elapsed is None or elapsed > allowed
        if fetched_at is None:
            self.run = "nothing says when the data was fetched"
        elif elapsed is None:
            self.run = "the data claims to have been fetched in the future"
        elif self.run_spent:
            self.run = f"the job last published {beyond(elapsed, allowed)} ago (budget: {budget})"
        else:
            self.run = f"the job ran {ago(elapsed)}"

    def _read_content_age(self, seed: Seed, meta: Meta) -> None:
        if (budget := content_budget(seed, meta)) is None:
            return
        check = self._check
        elapsed, allowed = self._start(meta.newest_item_at, budget)
        check.content_age_min, check.max_content_age_min = elapsed, allowed
        check.newest_item_at, check.oldest_item_at = meta.newest_item_at, meta.oldest_item_at
        if elapsed is None:
            self.spent.append("no item has a usable date")
        elif elapsed > allowed:
            self.spent.append(
                f"the newest item is {beyond(elapsed, allowed)} old (budget: {budget})"
            )
        else:
            self.fine.append(f"the newest item is {roughly(elapsed)} old")


def content_budget(seed: Seed, meta: Meta) -> Budget | None:
    """The declaration wins. Where a watched seed has none, its writer's budget opts it in."""
    if seed.max_content_age is None and seed.watched and meta.max_content_age_min is not None:
        return Budget(min(meta.max_content_age_min, 10**8) * MINUTE)
    return seed.max_content_age
