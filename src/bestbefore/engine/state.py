"""The one step from a seed's state to the next. A run and an outside report both take it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from bestbefore.dates.column import WHOLE, DateColumn, DateSummary
from bestbefore.model.deadline import Arrival
from bestbefore.model.rhythm import RECENT_RELEASES
from bestbefore.model.seed import DeclaredGroups, Seed
from bestbefore.verdict.progress import Content, Extent, follow
from bestbefore.verdict.records import (
    Attempt,
    FailedParts,
    Failing,
    Failure,
    Meta,
    Outline,
    PartMeta,
    PublishState,
    RunRecord,
)

_REMEMBERED_SUMMARIES = 4  # so that an odd answer or two do not make a frozen file look new
_MOST_REMARKS = 6  # every sweep reads them
_MOST_PART_ERRORS = 3  # in the record of one run, of which a thousand are kept
_MISREAD = "we may have misread its dates"
_REMEMBERED_DIGESTS = 8  # for mirrors that answer in turn; a reported count may well recur


class Fetched(NamedTuple):
    """An answer. What follows `size` is filled in for the whole seed, once its hooks have run."""

    data: Any
    outline: Outline = Outline()
    size: int = 0  # bytes, as the source sent them
    records: int | None = None
    dates: DateColumn | None = None  # None if it has no `content_dates`, or that failed
    digests: tuple[str, ...] = ()  # of undated content, as `Content` has them
    revision: str | None = None  # a digest of any content, if its every change meets a deadline
    warnings: tuple[str, ...] = ()
    copies: Mapping[str, PartMeta] = {}  # the parts that it is made of, new or carried over
    groups: DeclaredGroups | None = None  # where the source gives its groups their budgets


class NotModified(NamedTuple):
    """The source says that the copy which we hold is still its latest."""


class Failed(NamedTuple):
    failure: Failure


Answer = Fetched | NotModified | Failed


class Observation(NamedTuple):
    run_id: str
    duration_ms: int
    whole: Answer
    parts: Mapping[str, Answer] = {}


class SeedState(NamedTuple):
    """All that is known of a seed, but for its data. `meta` is None if it has no good copy."""

    meta: Meta | None
    record: RunRecord | None
    memory: PublishState

    def memory_for(self, seed: Seed) -> PublishState:
        """Return what earlier runs learnt; nothing, if the seed has another source since."""
        source = seed.fingerprint()
        return self.memory if self.memory.source == source else PublishState(source)


def next_state(seed: Seed, previous: SeedState, observation: Observation, now: int) -> SeedState:
    """Return the state after a run. A failed one changes the record alone.

    Raises ConfigError if the dates could be day- or month-first, and nothing says which.
    """
    attempt = Attempt(observation.run_id, now, "published", observation.duration_ms)
    if isinstance(whole := observation.whole, Failed):
        meta, memory = previous.meta, previous.memory
        warnings = previous.record.warnings if previous.record else ()
        arrival = previous.record.arrival if previous.record else None
        attempt.outcome = "kept" if meta else "failed"
        attempt.error, attempt.failure = whole.failure.message, whole.failure
    else:
        meta, memory, warnings = _published(seed, previous, whole, now)
        memory.outlines = _outlines(memory, observation)
        remarks = [(part, w) for part, one in memory.outlines.items() for w in one.warnings]
        if seed.opted_in or seed.origin.reader:
            warnings += tuple(f"{p}: {w}" if p else w for p, w in remarks[:_MOST_REMARKS])
        arrival = _arrival(seed, previous, whole, meta, memory) if seed.deadline else None
    if meta:
        attempt.records, attempt.fetched_at = meta.record_count, meta.fetched_at
        attempt.newest_item_at, attempt.oldest_item_at = meta.newest_item_at, meta.oldest_item_at

    record = (previous.record or RunRecord(attempt)).followed_by(attempt)
    record.source, record.settings = seed.fingerprint(), seed.settings_digest()
    record.warnings, record.failing = warnings, _failing_parts(record, observation, now)
    if record.failing:
        first = list(record.failing.items())[:_MOST_PART_ERRORS]
        errors = {name: failing.error for name, failing in first}
        attempt.failed_parts = FailedParts(len(record.failing), errors)
    record.arrival = arrival
    record.doubts = {part: one.doubt for part, one in memory.outlines.items() if one.doubt}
    if memory.progress:
        record.is_undated = (
            bool(seed.content_dates and memory.progress.digest) and not memory.progress.label
        )
        attempt.advanced_at, record.advance_seen = memory.progress.advanced_at, memory.progress.seen
    return SeedState(meta, record, memory)


def _arrival(
    seed: Seed, previous: SeedState, answer: Fetched | NotModified, meta: Meta, memory: PublishState
) -> Arrival:
    """Return when the content last arrived, once this answer is published."""
    progress, known, now = memory.progress, previous.memory_for(seed), meta.fetched_at or 0
    assert progress
    before = previous.record.arrival if previous.record and known.progress else None
    dates = answer.dates if isinstance(answer, Fetched) else None
    summaries = (memory.readings[part][0] for part in memory.dated_parts)
    newest = max((summary.day_end or summary.newest or 0 for summary in summaries), default=0)
    unit = dates.newest_unit() if dates else None
    has_advanced = progress.seen and progress.advanced_at == now
    is_revised = seed.met_by == "change" and known.revision not in (None, memory.revision)
    if has_advanced or is_revised:
        # The date of an item that was only revised says nothing of when that happened.
        new = Arrival(now, True, newest or None, unit if has_advanced else None)
        if not (before and previous.record and previous.meta and seed.deadline):
            return new
        deadline = seed.deadline.of(previous.record.calendar)
        return deadline.dated(new, before, previous.meta.fetched_at)
    if before and before.seen and before.at <= now:
        return before
    if progress.seen:
        return Arrival(progress.advanced_at, seen=True)
    if dates is None:
        return before or Arrival(progress.advanced_at)
    return Arrival(progress.advanced_at, False, newest or None, unit)


def _outlines(before: PublishState, observation: Observation) -> dict[str, Outline]:
    """Return the outline of each answer that the new copy is made of, new or carried over."""
    outlines = {}
    for part, answer in (observation.parts or {WHOLE: observation.whole}).items():
        earlier = before.outlines.get(part)
        if isinstance(answer, Fetched):
            outlines[part] = replace(answer.outline)
            if earlier and answer.outline.records == 0:  # a quiet day shows few of its fields
                outlines[part].fields = list(dict.fromkeys(answer.outline.fields + earlier.fields))
        elif earlier:
            outlines[part] = earlier
    whole = observation.whole
    if isinstance(whole, Fetched) and whole.dates and whole.dates.other_meanings():
        return {part: replace(one, doubt=one.doubt or _MISREAD) for part, one in outlines.items()}
    return outlines


def _failing_parts(before: RunRecord, observation: Observation, now: int) -> dict[str, Failing]:
    failing = {}
    for name, answer in observation.parts.items():
        if isinstance(answer, Failed):
            since = min(before.failing[name].since, now) if name in before.failing else now
            failing[name] = Failing(since, answer.failure.message, answer.failure)
    return failing


def _published(
    seed: Seed, previous: SeedState, answer: Fetched | NotModified, now: int
) -> tuple[Meta, PublishState, tuple[str, ...]]:
    """Return the new copy's meta, what to remember of it, and the warnings about it."""
    memory = previous.memory_for(seed)
    if isinstance(answer, NotModified):
        dates = {part: memory.readings[part][0].at(now) for part in memory.dated_parts}
        answer = Fetched(None, records=previous.meta.record_count if previous.meta else None)
    elif answer.dates:
        dates = answer.dates.readings(memory.readings, memory.day_first, memory.releases)
        memory = _remembered(seed, memory, answer.dates, dates)
        if answer.groups and answer.groups.is_complete:
            memory.readings = {name: memory.readings[name] for name in dates}
    else:
        dates, memory = {}, replace(memory, dated_parts=[])

    meta = Meta(now, answer.records, seed.source_version)
    meta.newest_item_at = max((d.newest for d in dates.values() if d.newest), default=None)
    meta.oldest_item_at = min((d.oldest for d in dates.values() if d.oldest), default=None)
    if seed.declares_budgets:
        earlier = _earlier_parts(seed, previous, answer)
        meta.parts = _declared_groups(seed, answer.groups, dates, earlier, now)
    elif seed.parts or seed.max_part_age:
        meta.parts = _parts(seed, answer, dates, _earlier_parts(seed, previous, answer), now)
        # With keep_data = false a failed part has no copy, only its dates.
        carried = [meta.parts[name].newest_item_at or 0 for name in seed.parts]
        meta.newest_item_at = max([meta.newest_item_at or 0, *carried]) or None
    if seed.max_content_age:
        meta.max_content_age_min = seed.max_content_age.minutes(meta.newest_item_at or now)

    extent = Extent(meta.record_count or 0, meta.oldest_item_at, meta.newest_item_at)
    label = max((summary.label for summary in dates.values() if summary.label), default=None)
    content = Content(extent, label, answer.digests)
    if len(answer.copies) < len(seed.parts) and not seed.origin.keep_data:
        content = Content(Extent())  # a part is missing, which is no change at the source
    progress = follow(memory.progress, content, now, 1 if seed.watched else _REMEMBERED_DIGESTS)
    meta.advanced_at = progress.advanced_at if seed.max_silence else None
    warnings = (*answer.warnings, *progress.warnings(content)) if seed.opted_in else ()
    return (
        meta,
        replace(memory, progress=progress, revision=answer.revision or memory.revision),
        warnings,
    )


def _remembered(
    seed: Seed, memory: PublishState, column: DateColumn, dates: dict[str, DateSummary]
) -> PublishState:
    """Return the memory with this answer's dates added to it."""
    summaries = dict(memory.readings)
    for part, new in dates.items():
        others = [other for other in summaries.get(part, ()) if other.signature != new.signature]
        summaries[part] = [new, *others][:_REMEMBERED_SUMMARIES]
    # A report gives only the two ends of its range, which are no rhythm.
    releases = [] if seed.watched else column.latest(RECENT_RELEASES)
    return replace(
        memory,
        readings=summaries,
        dated_parts=list(dates),
        releases=sorted({*memory.releases, *releases})[-RECENT_RELEASES:],
        first_dates=column.first_dates(),
        day_first=column.day_first,
    )


def _earlier_parts(seed: Seed, previous: SeedState, answer: Fetched) -> dict[str, PartMeta]:
    """Return the parts of the served copy, less any that the declaration no longer has."""
    if previous.meta is None or previous.memory.source != seed.fingerprint():
        return {}
    removed = set(previous.memory.turns) - seed.parts.keys()
    hook_failed = seed.content_dates and answer.data is not None and answer.dates is None
    return {
        name: PartMeta(part.fetched_at) if hook_failed else part
        for name, part in (previous.meta.parts or {}).items()
        if name not in removed
    }


def _parts(
    seed: Seed,
    answer: Fetched,
    dates: dict[str, DateSummary],
    earlier: dict[str, PartMeta],
    now: int,
) -> dict[str, PartMeta]:
    """Return the declared parts; and, where each has a budget, the groups of the dates.

    `earlier` keeps a group that has vanished in sight, so that it goes stale.
    """
    groups = [name for name in (*dates, *earlier) if name != WHOLE and seed.max_part_age]
    parts = {}
    for name in dict.fromkeys([*seed.parts, *groups]):
        newest = dates[name].newest if name in dates else None
        if name in answer.copies:
            part = replace(answer.copies[name], newest_item_at=newest)
        elif name in dates and name not in seed.parts:
            part = PartMeta(now, newest)
        else:
            part = replace(earlier.get(name, PartMeta()))
        budget = seed.part_budget(name)
        part.max_content_age_min = budget.minutes(part.newest_item_at or now) if budget else None
        parts[name] = part
    return parts


def _declared_groups(
    seed: Seed,
    groups: DeclaredGroups | None,
    dates: dict[str, DateSummary],
    earlier: dict[str, PartMeta],
    now: int,
) -> dict[str, PartMeta]:
    """Return the groups of a listing, each with its budget. `groups` is None without a new one.

    A budget under a group's own name in `max_part_age` comes first, then the one that it declares.
    """
    if groups is None or (groups.budgets_min and not dates):
        return earlier
    parts = {} if groups.is_complete else dict(earlier)
    for name, summary in dates.items():
        part = parts[name] = PartMeta(now, summary.newest)
        if name in groups.budgets_min and name not in seed.max_part_age:
            part.max_content_age_min = groups.budgets_min[name]
        elif budget := seed.part_budget(name):
            part.max_content_age_min = budget.minutes(summary.newest or now)
    return parts
