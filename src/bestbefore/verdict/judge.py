"""The one classifier: a status is a function of a declaration, the stored facts and the time."""

from msgspec import UNSET, Struct

from bestbefore.data.date_column import WHOLE
from bestbefore.dates.moments import age, iso
from bestbefore.dates.words import ago, counted, listed, roughly
from bestbefore.model.seed import Seed
from bestbefore.verdict.broken_releases import broken_releases, sentences_for, shown_findings
from bestbefore.verdict.check import SEVERITY, Cause, Check, LastRun, Status
from bestbefore.verdict.clocks import kinds_of
from bestbefore.verdict.clocks.reading import ClockKind, ClockReading, Evidence, Readings
from bestbefore.verdict.records import Meta, RunRecord, WatchRecord

_ByKind = dict[ClockKind, Readings]
_NO_META = Meta()
_MOST_WARNINGS = 4  # about failing parts; more would bury the reason
_OTHER_SETTINGS = "its copy was published under other settings, and has no dates until the next run"


class Facts(Struct, gc=False):
    """What the store holds about one seed."""

    has_data: bool = False
    meta: Meta | None = None
    record: RunRecord | None = None
    unreadable: str | None = None  # why the store could not give one of its keys
    garbled: str | None = None  # why the meta that it gave makes no sense
    warning: str | None = None
    reported: bool = False  # by its job, over HTTP
    watch: WatchRecord | None = None
    is_running: bool = False  # a run holds the lease; looked up only for a seed that is blank

    @property
    def etag(self) -> str:
        """The digest that our last publish recorded, if its copy is still the one served."""
        record, meta = self.record, self.meta
        is_ours = self.has_data and record and meta and record.last.fetched_at == meta.fetched_at
        return record.etag if is_ours and record and not self.reported else ""

    @property
    def is_blank(self) -> bool:
        """Whether the store has nothing of it: no data, no meta and no run."""
        return not (self.has_data or self.meta or self.record or self.unreadable or self.warning)


def judge(seed: Seed, facts: Facts, now: int, stand_in: str | None = None) -> Check:
    """Return a seed's entry in the report, as of `now` (epoch milliseconds).

    `stand_in` names a seed of the same cascade group that has data.
    """
    if facts.unreadable:
        reason = f"Its keys could not be read: {facts.unreadable}."
        check = Check("REDIS_PARTIAL", "degraded", "store", reason)
        for reading in read_clocks(seed, facts, now):
            reading.kind.fill(check, [reading], _evidence(seed, facts, now))
        return check

    evidence, record = _evidence(seed, facts, now), facts.record
    check = Check(records=evidence.records)
    by_kind, spent, best_before = {}, [], None
    for kind in kinds_of(seed):
        if readings := kind.read(evidence):
            by_kind[kind] = readings
            kind.fill(check, readings, evidence)
            for reading in readings:
                if reading.spent:
                    spent.append(reading)
                if (end := reading.deadline) and (best_before is None or end < best_before):
                    best_before = end
    check.status, check.cause, problem = _classify(facts, evidence, check, spent, stand_in)
    problems = [problem] if problem else []
    if record and record.failing and (lost := _lost_parts(check, record, now)):
        check.stale_parts = [*(check.stale_parts or ()), *lost]
        have = "has" if len(lost) == 1 else "have"
        problems.append(f"{listed(lost)} {have} been failing for over {seed.max_stale}")
        if check.status in ("OK", "STALE_CONTENT"):
            check.status, check.cause = "COVERAGE_PARTIAL", _why_runs_fail(record) or "fetch"
    elif record and record.failing and (silent_min := _minutes_unanswered(evidence)):
        problems.append(f"no part has answered for {roughly(silent_min)}")
        if check.status == "OK":
            check.status, check.cause = "COVERAGE_PARTIAL", _why_runs_fail(record) or "fetch"
    broken = broken_releases(seed, record, now) if facts.has_data else None
    if broken:
        check.findings = shown_findings(broken)
        check.held_version = (broken[0].held_until and broken[0].findings.version) or UNSET
        if check.status == "OK":
            check.status, check.cause = "COVERAGE_PARTIAL", "publisher"
    check.severity = SEVERITY[check.status]
    check.reason = _reason(facts, evidence, by_kind, spent, problems)
    if broken:
        sentences = [check.reason, sentences_for(seed, broken, now)]
        check.reason = " ".join(sentences if spent or problems else reversed(sentences))
    check.best_before = iso(best_before) if best_before and (facts.has_data or facts.meta) else None
    if record:
        check.last_run = LastRun(iso(record.last.at), record.last.outcome, record.last.error)
    if facts.warning:
        check.warnings = [facts.warning, *(check.warnings or ())]
    elif record and (record.warnings or record.failing):
        of_parts = _failing_parts(record, now)
        check.warnings = [*record.warnings, *of_parts, *(check.warnings or ())] or UNSET
    if spent and not check.warnings and (doubts := _doubts(record, spent)):
        check.warnings = doubts[:_MOST_WARNINGS]
    return check


def read_clocks(seed: Seed, facts: Facts, now: int) -> list[ClockReading]:
    """Return the readings that `judge` goes by. An unreadable seed has only its job's, unknown."""
    evidence = _evidence(seed, facts, now)
    kinds = kinds_of(seed)[: 1 if facts.unreadable else None]
    return [reading for kind in kinds for reading in kind.read(evidence)]


def read_whole_clocks(seed: Seed, facts: Facts, now: int) -> list[ClockReading]:
    """Return the readings of the seed as a whole, without those of its parts, which may be many."""
    evidence = _evidence(seed, facts, now)
    kinds = [kind for kind in kinds_of(seed) if not kind.per_part]
    return [reading for kind in kinds for reading in kind.read(evidence)]


def has_trouble_beyond_parts(seed: Seed, facts: Facts, check: Check, now: int) -> bool:
    """Return whether a seed that is not ok would still not be, if its stale parts were well."""
    if check.status not in ("STALE_CONTENT", "COVERAGE_PARTIAL") or check.stale_inputs:
        return True
    evidence = _evidence(seed, facts, now)
    if evidence.records and seed.min_records and evidence.records < seed.min_records:
        return True
    if facts.record and facts.record.failing and _minutes_unanswered(evidence):
        return True
    if any(one.part not in (check.muted_parts or ()) for one in check.findings or ()):
        return True
    return any(one.spent and one.part is None for one in read_whole_clocks(seed, facts, now))


def _evidence(seed: Seed, facts: Facts, now: int) -> Evidence:
    """Return what the clocks are read from. Data whose meta gives no count is one record."""
    meta = _NO_META if facts.meta is None or facts.unreadable else facts.meta
    records = 1 if meta.record_count is None else meta.record_count
    evidence = Evidence(seed, meta, facts.record, now, records if facts.has_data else 0)
    evidence.watch = facts.watch
    if seed.allow_empty:
        all_empty = meta.parts and all(part.empty for part in meta.parts.values())
        evidence.has_content = evidence.records > 0 and not all_empty
    return evidence


def _classify(
    facts: Facts, evidence: Evidence, check: Check, spent: Readings, stand_in: str | None
) -> tuple[Status, Cause | None, str]:
    """Return the first status that applies, its cause, and a clause where no clock has one."""
    seed, record, records = evidence.seed, facts.record, evidence.records
    if facts.garbled:
        return "SEED_ERROR", "store", facts.garbled
    if facts.meta and facts.meta.error:
        return "SEED_ERROR", "fetch", f"it reports an error ({facts.meta.error})"
    if not facts.has_data and stand_in:
        return "OK_CASCADE", None, f"there is no data, but {stand_in} stands in for it"
    if not records and seed.on_demand:
        return "EMPTY_ON_DEMAND", None, "there are no records, as it is filled on demand"
    if facts.is_running:
        return "EMPTY", None, "its first run is under way"
    if not facts.has_data:
        problem = "the data is gone" if facts.meta else "nothing has been published yet"
        return "EMPTY", _who_stopped(seed, record, evidence.now), problem
    if not records and not seed.allow_empty:
        return "EMPTY_DATA", _why_runs_fail(record) or "fetch", "the data has no records"
    if spent and not spent[0].kind.of_content:
        return spent[0].kind.status, _who_stopped(seed, record, evidence.now), ""
    if records and seed.min_records and records < seed.min_records:
        problem = f"it has only {counted(records, 'record')} (minimum: {seed.min_records:,})"
        cause: Cause = "fetch" if record and record.failing else "publisher"
        return "COVERAGE_PARTIAL", _why_runs_fail(record) or cause, problem
    if spent:
        return spent[0].kind.status, _why_runs_fail(record) or _why_old(evidence, check, spent), ""
    return "OK", None, ""


def _why_runs_fail(record: RunRecord | None) -> Cause | None:
    """Return `store` or `fetch` if the last run failed; None if it published, or none has run.

    A run whose copy we have withdrawn counts as a failed fetch.
    """
    if record is None or not record.failures:
        return "fetch" if record and record.last.is_withdrawn else None
    return "store" if record.last.failure and record.last.failure.kind == "store" else "fetch"


def _why_old(evidence: Evidence, check: Check, spent: Readings) -> Cause:
    """Return whose fault old content is, when the last run published.

    It is our fetch's if a stale part is failing; or if the whole is old, and the part that holds
    its newest item is failing (any part, if none holds it).
    """
    if _doubts(evidence.record, spent):
        return "fetch"
    if evidence.record and (failing := evidence.record.failing) and check.parts is not UNSET:
        suspects = [reading.part for reading in spent]
        if not all(reading.kind.per_part or reading.part for reading in spent):
            newest = check.newest_item_at or None
            suspects += [n for n, p in check.parts.items() if p.newest_item_at == newest] or failing
        if any(name in failing for name in suspects):
            return "fetch"
    if any(reading.kind.is_our_blindness(reading, evidence) for reading in spent):
        return "fetch"
    are_unasked = (_awaits_rerun(evidence, r) or r.kind.is_unconfirmed(r, evidence) for r in spent)
    return "job" if any(are_unasked) else "publisher"


def _awaits_rerun(evidence: Evidence, reading: ClockReading) -> bool:
    """Return whether a clock has no date because the copy was published under other settings."""
    seed, record = evidence.seed, evidence.record
    if reading.since is not None or record is None or seed.watched:
        return False
    return record.is_of_other_settings(seed)


def _lost_parts(check: Check, record: RunRecord, now: int) -> list[str]:
    """Return the parts that no clock judges, and that have failed for a whole run budget."""
    unjudged = [name for name, p in (check.parts or {}).items() if p.max_content_age_min is UNSET]
    minutes = {name: age(failing.since, now) or 0 for name, failing in record.failing.items()}
    return [name for name in unjudged if minutes.get(name, 0) > check.max_stale_min]


def _minutes_unanswered(evidence: Evidence) -> int:
    """Return the minutes since any part answered, if that is over the run budget; or else 0."""
    stored, seed = evidence.meta.parts or {}, evidence.seed
    last = max((stored[name].fetched_at or 0 for name in seed.parts if name in stored), default=0)
    minutes = (last and age(last, evidence.now)) or 0
    return minutes if minutes > seed.max_stale.minutes(last) else 0


def _doubts(record: RunRecord | None, spent: Readings) -> list[str]:
    """Return the reasons why a spent content clock may not be the publisher's fault."""
    if not (record and record.doubts):
        return []
    parts = {reading.part for reading in spent if reading.kind.of_content}
    return [
        f"in {part}, {doubt}" if part else doubt
        for part, doubt in record.doubts.items()
        if parts and (part == WHOLE or None in parts or part in parts)
    ]


def _failing_parts(record: RunRecord, now: int) -> list[str]:
    """Return a warning for each part that is failing; the last one lists any that do not fit."""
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
    """Return why runs fail, while we try; `job` once nobody has tried for a whole run budget.

    Waiting for as long as the host asked, in a Retry-After, counts as trying.
    """
    cause = _why_runs_fail(record)
    if record is None or cause is None or (idle_min := age(record.last.at, now)) is None:
        return "job"
    last = record.last
    wait_ms = last.failure.retry_after if last.failure else 0
    is_waiting = wait_ms and now < last.at + last.duration_ms + wait_ms
    return cause if is_waiting or idle_min <= seed.max_stale.minutes(last.at) else "job"


def _reason(
    facts: Facts, evidence: Evidence, by_kind: _ByKind, spent: Readings, problems: list[str]
) -> str:
    """Return one sentence that tells of every spent clock, even where another status outranks it.

    It begins with the job's clock. The clocks that are fine are told of only if nothing is wrong.
    """
    if facts.garbled or (not facts.has_data and (facts.meta is None or facts.reported)):
        sentence = problems[0]
    else:
        clauses = []
        for kind, readings in by_kind.items():
            if not (spent and kind.has_own_sentence and readings[0].spent):
                clauses += kind.clauses(readings, evidence)
        if spent:
            problems = problems + _spent_clauses(evidence, by_kind, spent)
        if problems:
            joint = "and" if spent and spent[0].kind is next(iter(by_kind)) else "but"
            sentence = f"{clauses[0]}, {joint} {', and '.join(problems)}"
        elif spent:
            sentence = clauses[0]
        else:
            final = clauses.pop()
            sentence = f"{', '.join(clauses)}, and {final}" if clauses else final
    if spent and (doubts := _doubts(facts.record, spent)):
        sentence += f"; {doubts[0].rstrip('.')}"
    if facts.record and facts.record.failures and not facts.reported:
        last = facts.record.last
        when = ago(age(last.at, evidence.now) or 0)
        sentence += f"; a run {when} {_how_it_failed(last.error or '')}"
    sentence = f"{sentence[0].upper()}{sentence[1:]}{'' if sentence[-1] in '?!…' else '.'}"
    for kind in dict.fromkeys(reading.kind for reading in spent):
        if kind.has_own_sentence:
            (clause,) = kind.clauses(by_kind[kind], evidence)
            sentence = f"{clause[0].upper()}{clause[1:]}. {sentence}"
    return sentence


def _how_it_failed(error: str) -> str:
    """Return `failed: HTTP 500`, or `was rejected by shrunk …`."""
    error = error.rstrip(".").replace("rejected: by ", "rejected by ", 1)
    return (
        f"was {error}" if error.startswith(("rejected: ", "rejected by ")) else f"failed: {error}"
    )


def _spent_clauses(evidence: Evidence, by_kind: _ByKind, spent: Readings) -> list[str]:
    """Return what the spent clocks say about the content, each clause once."""
    clauses = []
    for kind in dict.fromkeys(reading.kind for reading in spent):
        if not kind.of_content or kind.has_own_sentence:
            continue
        undated = all(_awaits_rerun(evidence, r) for r in spent if r.kind is kind)
        clauses += [_OTHER_SETTINGS] if undated else kind.clauses(by_kind[kind], evidence)
    return list(dict.fromkeys(clauses))
