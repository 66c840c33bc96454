"""The one classifier: a status is a function of a declaration, the stored facts and the time."""

from msgspec import UNSET, Struct

from bestbefore.core.check import SEVERITY, Cause, Check, LastRun, Status
from bestbefore.core.clocks import Clocks
from bestbefore.core.envelope import Meta
from bestbefore.core.records import RunRecord
from bestbefore.core.seed import Seed
from bestbefore.core.words import ago, counted, listed
from bestbefore.dates.moments import age, iso

_NO_META = Meta()
_MOST_WARNINGS = 4


class Facts(Struct, gc=False):
    """What the store holds about one seed."""

    has_data: bool = False
    meta: Meta | None = None
    record: RunRecord | None = None
    unreadable: str | None = None  # why the store could not give one of its keys
    garbled: str | None = None  # why the meta that it gave makes no sense
    warning: str | None = None
    reported: bool = False  # by its job, over HTTP


def judge(seed: Seed, facts: Facts, now: int, stand_in: str | None = None) -> Check:
    """`stand_in` names a seed of the same cascade group that has data."""
    if facts.unreadable:
        reason = f"Its keys could not be read: {facts.unreadable}."
        budget = seed.max_stale.minutes(now)
        return Check("REDIS_PARTIAL", "degraded", "store", reason, max_stale_min=budget)

    meta, record = facts.meta or _NO_META, facts.record
    count = 1 if meta.record_count is None else meta.record_count
    check = Check(records=count if facts.has_data else 0)
    clocks = Clocks(check, seed, meta, record, now)
    check.status, check.cause, problem = _classify(seed, facts, check, clocks, now, stand_in)
    check.severity = SEVERITY[check.status]
    check.reason = _reason(facts, clocks, problem, now)
    if clocks.best_before is not None:
        check.best_before = iso(clocks.best_before)
    if record:
        last = record.last
        check.last_run = LastRun(iso(last.at), last.outcome, last.error)
    if facts.warning:
        check.warnings = [facts.warning]
    elif record and (record.warnings or record.failing):
        check.warnings = [*record.warnings, *_failing_parts(record, now)] or UNSET
    return check


def _classify(
    seed: Seed, facts: Facts, check: Check, clocks: Clocks, now: int, stand_in: str | None
) -> tuple[Status, Cause | None, str]:
    """The first row that applies, and a clause about it where no clock has one."""
    records = check.records or 0
    if facts.garbled:
        return "SEED_ERROR", "store", facts.garbled
    if facts.meta and facts.meta.error:
        return "SEED_ERROR", "fetch", f"its writer reports an error ({facts.meta.error})"
    if not facts.has_data and stand_in:
        return "OK_CASCADE", None, f"there is no data, but {stand_in} stands in for it"
    if not records and seed.on_demand:
        return "EMPTY_ON_DEMAND", None, "there are no records, as it is filled on demand"
    if not facts.has_data:
        problem = "the data is gone" if facts.meta else "nothing has been published yet"
        return "EMPTY", _who_stopped(seed, facts.record, now), problem
    if not records and not seed.allow_empty:
        return "EMPTY_DATA", "fetch", "the data has no records"
    if clocks.run_spent:
        return "STALE_SEED", _who_stopped(seed, facts.record, now), ""

    failing = facts.record is not None and facts.record.failures > 0
    if records and seed.min_records and records < seed.min_records:
        problem = f"it has only {counted(records, 'record')} (minimum: {seed.min_records:,})"
        ours = failing or bool(facts.record and facts.record.failing)
        return "COVERAGE_PARTIAL", "fetch" if ours else "publisher", problem
    if clocks.uncovered:
        return "COVERAGE_PARTIAL", "fetch", ""
    if clocks.spent:
        return "STALE_CONTENT", "fetch" if failing or clocks.our_fetch else "publisher", ""
    return "OK", None, ""


def _failing_parts(record: RunRecord, now: int) -> list[str]:
    if not record.failing or record.failures:  # the reason tells of a run that failed as a whole
        return []
    warnings = [
        f"{name} began to fail {ago(age(failure.since, now) or 0)}: {failure.error.rstrip('.')}."
        for name, failure in record.failing.items()
    ]
    if len(warnings) > _MOST_WARNINGS:
        rest = list(record.failing)[_MOST_WARNINGS - 1 :]
        warnings[_MOST_WARNINGS - 1 :] = [f"{listed(rest, 6)} are failing too."]
    return warnings


def _who_stopped(seed: Seed, record: RunRecord | None, now: int) -> Cause:
    """`fetch` while we try and fail; `job` once nobody has tried for a whole run budget."""
    if record is None or not record.failures:
        return "job"
    tried = age(record.last.at, now)
    return "job" if tried is None or tried > seed.max_stale.minutes(record.last.at) else "fetch"


def _reason(facts: Facts, clocks: Clocks, problem: str, now: int) -> str:
    """One sentence that tells of every spent budget, also those that an earlier row outranks."""
    if facts.garbled or (not facts.has_data and (facts.meta is None or facts.reported)):
        sentence = problem
    elif problem or clocks.uncovered or clocks.spent:
        troubles = filter(None, (problem, clocks.uncovered, *clocks.spent))
        sentence = f"{clocks.run}, {'and' if clocks.run_spent else 'but'} {', and '.join(troubles)}"
    elif len(fine := clocks.fine) > 1:
        sentence = f"{clocks.run}, {', '.join(fine[:-1])}, and {fine[-1]}"
    else:
        sentence = f"{clocks.run}, and {fine[0]}" if fine else clocks.run
    if facts.record and facts.record.failures and not facts.reported:
        last = facts.record.last
        sentence = sentence.replace("the job ran", "the job last published", 1)
        sentence += (
            f"; a run {ago(age(last.at, now) or 0)} failed: {(last.error or '').rstrip('.')}"
        )
    return f"{sentence[0].upper()}{sentence[1:]}{'' if sentence[-1] in '?!…' else '.'}"
