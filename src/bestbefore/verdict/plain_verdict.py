"""A short cut to the verdict on most seeds of a fleet.

It serves a seed with at most one content budget, whose job is well or has never run. `judge` alone
defines the rules, and takes three times as long. A property test holds the two to the same result.
"""

from msgspec import UNSET

from bestbefore.dates.moments import MINUTE, iso
from bestbefore.dates.words import ago, beyond, roughly
from bestbefore.model.seed import Seed
from bestbefore.verdict.check import Check, LastRun
from bestbefore.verdict.clocks.ages import stored_budget
from bestbefore.verdict.judge import Facts

_HALF_A_MINUTE_MS = MINUTE // 2  # ages are rounded half up


def judge_if_plain(seed: Seed, facts: Facts, now: int) -> Check | None:
    """Return what `judge` would, as of `now` (epoch milliseconds); None if the case needs it."""
    meta, record, max_stale = facts.meta, facts.record, seed.max_stale
    if seed.max_silence or seed.deadline or max_stale.business_days:
        return None
    if seed.parts or seed.max_part_age or seed.declares_budgets:
        return None
    if meta is None:
        return _before_the_first_run(seed, facts)
    if not facts.has_data or facts.garbled or facts.unreadable or facts.warning:
        return None
    if record and (record.failures or record.failing or record.warnings or record.doubts):
        return None
    if record and record.last.is_withdrawn:
        return None
    records, fetched_at = meta.record_count, meta.fetched_at
    if meta.error or meta.parts or not (records and fetched_at):
        return None
    if seed.min_records and records < seed.min_records:
        return None
    run_age_min = (now - fetched_at + _HALF_A_MINUTE_MS) // MINUTE
    max_stale_min = max_stale.ms // MINUTE
    if not 0 <= run_age_min <= max_stale_min:
        return None

    last = record.last if record else None
    last_run = LastRun(iso(last.at), last.outcome, last.error) if last else UNSET
    job_ends = fetched_at + max_stale_min * MINUTE
    budget = seed.max_content_age
    if budget is None and seed.watched:
        budget = stored_budget(meta.max_content_age_min)
    if budget is None:
        reason = f"The job ran {ago(run_age_min)}."
        check = Check("OK", "ok", None, reason, records, run_age_min, max_stale_min)
        check.best_before, check.last_run = iso(job_ends), last_run
        return None if seed.content_dates else check

    newest = meta.newest_item_at
    if not newest or newest > now or budget.business_days:
        return None
    age_min, budget_min = (now - newest + _HALF_A_MINUTE_MS) // MINUTE, budget.ms // MINUTE
    reason = f"The job ran {ago(run_age_min)}, and the newest item is {roughly(age_min)} old."
    check = Check(
        "OK",
        "ok",
        None,
        reason,
        records,
        run_age_min,
        max_stale_min,
        age_min,
        budget_min,
        newest,
        meta.oldest_item_at,
    )
    content_ends = newest + budget_min * MINUTE
    check.best_before = iso(content_ends if content_ends < job_ends else job_ends)
    check.last_run = last_run
    if age_min > budget_min:
        check.status, check.severity, check.cause = "STALE_CONTENT", "degraded", "publisher"
        check.reason = (
            f"The job ran {ago(run_age_min)}, but the newest item is"
            f" {beyond(age_min, budget_min)} old (budget: {budget})."
        )
    return check


def _before_the_first_run(seed: Seed, facts: Facts) -> Check | None:
    """Return the check of a seed with nothing stored; None if anything excuses or explains that."""
    if not facts.is_blank or facts.garbled or facts.is_running:
        return None
    budget = seed.max_content_age
    if seed.cascade or seed.on_demand or (budget and budget.business_days):
        return None
    check = Check("EMPTY", "critical", "job", "Nothing has been published yet.", records=0)
    check.max_stale_min = seed.max_stale.ms // MINUTE
    if budget:
        check.content_age_min = check.newest_item_at = check.oldest_item_at = None
        check.max_content_age_min = budget.ms // MINUTE
    return check
