"""A seed's clocks, each read against its budget."""

from bestbefore.core.budget import Budget
from bestbefore.core.check import Check, PartCheck
from bestbefore.core.envelope import Meta, PartMeta
from bestbefore.core.records import Failing, RunRecord
from bestbefore.core.seed import Seed
from bestbefore.core.words import ago, beyond, listed, roughly
from bestbefore.dates.moments import MINUTE, age

_NEVER_FETCHED = PartMeta()


class Clocks:
    """Fills in a check's figures, and keeps a clause for the reason about each clock."""

    __slots__ = (
        *("_check", "_now", "best_before", "run", "run_spent"),
        *("spent", "fine", "uncovered", "our_fetch"),
    )

    def __init__(
        self, check: Check, seed: Seed, meta: Meta, record: RunRecord | None, now: int
    ) -> None:
        self._check = check
        self._now = now
        self.best_before: int | None = None
        self.spent: list[str] = []  # about the content; the run clock has a clause of its own
        self.fine: list[str] = []
        self.uncovered = ""  # about parts without a budget that have failed for too long
        self.our_fetch = False  # what is old would be newer, perhaps, if we could fetch it
        self._read_run_age(seed.max_stale, meta.fetched_at)
        has_content = not seed.allow_empty or (check.records and not _all_empty(meta.parts))
        if has_content:
            self._read_content_age(seed, meta, record)
        elif (budget := content_budget(seed, meta)) is not None:
            check.content_age_min = check.newest_item_at = check.oldest_item_at = None
            check.max_content_age_min = budget.minutes(now)
        if seed.max_silence:
            self._read_silence(silence_budget(seed, record) or seed.max_silence, seed, meta, record)
        if has_content and (seed.parts or seed.max_part_age or (seed.watched and meta.parts)):
            self._read_parts(seed, meta.parts or {}, record.failing if record else {})

    def _start(self, since: int | None, budget: Budget) -> tuple[int | None, int]:
        """The clock's age and its budget, in minutes."""
        if since is None or (elapsed := age(since, self._now)) is None:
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

    def _read_content_age(self, seed: Seed, meta: Meta, record: RunRecord | None) -> None:
        check = self._check
        if (budget := content_budget(seed, meta)) is None:
            if seed.content_dates and record:  # the meta has dates only beside their budget
                last = record.last
                check.newest_item_at, check.oldest_item_at = (
                    last.newest_item_at,
                    last.oldest_item_at,
                )
                check.content_age_min = age(last.newest_item_at, self._now)
                if check.content_age_min is None and not seed.max_part_age:
                    self.spent.append("no item has a usable date")
            return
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

    def _read_silence(
        self, budget: Budget, seed: Seed, meta: Meta, record: RunRecord | None
    ) -> None:
        since = meta.advanced_at or (record.last.advanced_at if record else None)
        if since is None and seed.watched:  # it cannot have advanced before its newest item
            since = meta.newest_item_at
        elapsed, allowed = self._start(since, budget)
        self._check.silence_min, self._check.max_silence_min = elapsed, allowed
        unseen = record is not None and not record.advance_seen
        if seed.learns_silence and not (record and record.learnt):
            self.fine.append(f"its rhythm is not known yet (budget until then: {budget})")
        if elapsed is None:
            self.spent.append("nothing says when the content last advanced")
        elif elapsed > allowed:
            whole = ", since the first run" if unseen else ""
            silence = f"{beyond(elapsed, allowed)}{whole} (budget: {budget})"
            self.spent.append(f"the content has not advanced for {silence}")
        elif unseen:
            self.fine.append(f"no advance has been seen yet since the first run, {ago(elapsed)}")
        else:
            self.fine.append(f"the content advanced {ago(elapsed)}")

    def _read_parts(
        self, seed: Seed, stored: dict[str, PartMeta], failing: dict[str, Failing]
    ) -> None:
        names = list(dict.fromkeys([*seed.parts, *stored]))
        checks: dict[str, PartCheck] = {}
        stale: dict[str, str] = {}
        uncovered = []
        for name in names:
            part, failure = stored.get(name, _NEVER_FETCHED), failing.get(name)
            newest = part.newest_item_at
            checks[name] = PartCheck(part.fetched_at, newest, age(newest, self._now))
            if failure:
                checks[name].error = failure.error
            if budget := _part_budget(seed, name, part):
                elapsed, allowed = self._start(newest, budget)
                checks[name].max_content_age_min = allowed
                if elapsed is None and not part.empty:
                    stale[name] = "has no usable date" if part.fetched_at else "has never answered"
                elif elapsed is not None and elapsed > allowed:
                    stale[name] = f"is {beyond(elapsed, allowed)} old (budget: {budget})"
            elif failure and (age(failure.since, self._now) or 0) > self._check.max_stale_min:
                uncovered.append(name)

        self._check.parts = checks
        if stale or uncovered:
            self._check.stale_parts = [*stale, *uncovered]
        if self.spent and failing:  # the whole is old: is the part with its newest item failing?
            newest = self._check.newest_item_at or None
            leaders = [name for name in names if checks[name].newest_item_at == newest]
            self.our_fetch = any(name in failing for name in leaders or failing)
        self.our_fetch |= any(name in failing for name in stale)
        if uncovered:
            have = "has" if len(uncovered) == 1 else "have"
            self.uncovered = f"{listed(uncovered)} {have} been failing for over {seed.max_stale}"
        if stale:
            self.spent.append(_about(stale, checks))
        elif seed.max_part_age and not checks:
            self.spent.append("no part has a usable date")
        elif seed.max_part_age:
            self.fine.append("every part is within its budget")


def _all_empty(parts: dict[str, PartMeta] | None) -> bool:
    return bool(parts and all(part.empty for part in parts.values()))


def _about(stale: dict[str, str], checks: dict[str, PartCheck]) -> str:
    oldest = min(stale, key=lambda name: checks[name].newest_item_at or 0)
    if len(stale) == 1:
        return f"the part {oldest} {stale[oldest]}"
    which = f"{len(stale):,} of {len(checks):,} parts are stale ({listed(list(stale), 6)})"
    return f"{which}, of which {oldest} {stale[oldest]}"


def _part_budget(seed: Seed, name: str, part: PartMeta) -> Budget | None:
    if seed.max_part_age or not seed.watched:
        return seed.part_budget(name)
    return _stored(part.max_content_age_min)


def content_budget(seed: Seed, meta: Meta) -> Budget | None:
    """The declaration wins. Where a watched seed has none, its writer's budget opts it in."""
    if seed.max_content_age is None and seed.watched:
        return _stored(meta.max_content_age_min)
    return seed.max_content_age


def silence_budget(seed: Seed, record: RunRecord | None) -> Budget | None:
    if seed.learns_silence and record and record.learnt:
        text, calendar = record.learnt
        return Budget.parse(text, calendar=calendar).within(seed.business_calendar)
    return seed.max_silence


def _stored(minutes: int | None) -> Budget | None:
    return None if minutes is None else Budget(min(minutes, 10**8) * MINUTE)
