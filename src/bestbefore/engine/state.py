"""The one step from a seed's state to the next. A run and an outside report both take it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from bestbefore.data.cells import NO_GROUP
from bestbefore.data.dataset import DeclaredGroups
from bestbefore.data.date_column import WHOLE, DateColumn, DateSummary
from bestbefore.dates.moments import DAY, HOUR
from bestbefore.model.budget import Budget
from bestbefore.model.deadline import Arrival, CalendarCopy
from bestbefore.model.rhythm import RECENT_RELEASES, from_dates, from_releases
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import one_line
from bestbefore.verdict.broken_releases import in_words, of_a_version
from bestbefore.verdict.clocks.ages import content_budget
from bestbefore.verdict.records import (
    HISTORY_LIMIT,
    Attempt,
    Extent,
    FailedParts,
    Failing,
    Failure,
    Findings,
    LastMove,
    Meta,
    Outline,
    PartCopy,
    PartMeta,
    Pointers,
    Position,
    Progress,
    PublishState,
    RowCounts,
    RunRecord,
    Validator,
    follow,
)

if TYPE_CHECKING:
    from bestbefore.data.content import Content
    from bestbefore.store.versions import File, KeptAnswer

_REMEMBERED_SUMMARIES = 4  # so that an odd answer or two do not make a frozen file look new
_MOVES_TO_LEARN = 8  # of its figures, before max_unchanged = "auto" judges a seed
_MOST_EXTRA_KEYS = 1000  # to keep alive, of those that the seed no longer writes
_MOST_REMARKS = 6  # every sweep reads them
_MOST_PART_ERRORS = 3  # in the record of one run, of which a thousand are kept
_REMEMBERED_DIGESTS = 8  # for mirrors that answer in turn; a reported count may well recur


class Fetched(NamedTuple):
    """What one fetch gave. For a source, `data` is the public form of its `content`."""

    data: Any
    outline: Outline = Outline()
    content: "Content | None" = None  # None from a fetch function of the user's own
    files: Sequence["File"] = ()


class NewCopy(NamedTuple):
    """What is known of the data that a run would publish, or that an outside job reports."""

    records: int | None = None
    dates: DateColumn | None = None  # None if it reads none, or `content_dates` failed
    position: str | None = None  # a digest of undated content
    revision: str | None = None  # a digest of any content, if its every change meets a deadline
    warnings: tuple[str, ...] = ()
    outline: Outline = Outline()  # of a seed without parts
    copies: Mapping[str, PartMeta] = {}  # the parts that it is made of, new or carried over
    groups: DeclaredGroups | None = None  # where the source gives its groups their budgets
    payload_size: int = 0  # bytes
    digests: Mapping[str, str] = {}  # by which its version is known, whole and by part
    etag: str = ""
    extra_keys: Sequence[str] = ()


class NotModified(NamedTuple):
    """The source says that the copy which we hold is still its latest."""


class Failed(NamedTuple):
    failure: Failure


class NotAsked(NamedTuple):
    """A part during a rollback or an accept. It stays as it is, or is this one of a version."""

    kept: "KeptAnswer | None" = None
    copy: PartCopy | None = None
    outline: Outline | None = None
    digest: str | None = None


Answer = Fetched | NotModified | Failed | NotAsked


class Versioned(NamedTuple):
    """What a run has done to the seed's versions."""

    pointers: Pointers
    served: int | None = None  # the number of a new one that is served
    changes: RowCounts | None = None  # from the one before that
    warnings: tuple[str, ...] = ()
    is_news: bool = False  # beside a copy whose digest is not known


class Observation(NamedTuple):
    """All that one run saw, of the seed as a whole and of each of its parts."""

    run_id: str
    duration_ms: int
    whole: NewCopy | NotModified | Failed
    parts: Mapping[str, Answer] = {}
    action: str | None = None  # "run" or "accept", where a person asked for that
    inputs: str = ""  # these three are as `RunRecord` has them
    calendar: CalendarCopy | None = None
    host: str | None = None
    turns: Sequence[str] = ()  # and these two as `PublishState` has them
    validators: Mapping[str, Validator] = {}
    held: Mapping[str, Findings] = {}  # by part; each stands as not modified, with its validator
    versioned: Versioned | None = None
    advances: Sequence[int] | None = None  # the stored ones, if `Step.wants_advances`


class SeedState(NamedTuple):
    """All that is known of a seed, but for its data. `meta` is None if it has no good copy."""

    meta: Meta | None
    record: RunRecord | None
    memory: PublishState

    def memory_for(self, seed: Seed) -> PublishState:
        """Return what earlier runs learnt; nothing, if the seed has another source since."""
        source = seed.fingerprint()
        return self.memory if self.memory.source == source else PublishState(source)


class Step:
    """One use of `next_state`, which can be taken again with more having been observed."""

    def __init__(self, seed: Seed, before: SeedState, observation: Observation, now: int) -> None:
        self.seed, self.before, self.observation, self.now = seed, before, observation, now
        self.after = next_state(seed, before, observation, now)

    def again(self, **changes: Any) -> "Step":
        return Step(self.seed, self.before, self.observation._replace(**changes), self.now)

    def with_versions(self, versioned: Versioned) -> "Step":
        is_as_taken = versioned == Versioned(self.after.memory.versions)
        return (
            self if is_as_taken and not self.observation.held else self.again(versioned=versioned)
        )

    @property
    def wants_advances(self) -> bool:
        """Whether its silence budget must be learnt anew, from advances that are in the store."""
        progress = self.after.memory.progress
        if isinstance(self.observation.whole, Failed) or not (progress and progress.seen):
            return False
        return _learns(self.seed) and has_news(self.before.record, progress)


def next_state(seed: Seed, previous: SeedState, observation: Observation, now: int) -> SeedState:
    """Return the whole state after a run. A failed one changes the record, and the parts' turns.

    Raises ConfigError if the dates could be day- or month-first, and nothing says which.
    """
    attempt = Attempt(observation.run_id, now, "published", observation.duration_ms)
    attempt.action = observation.action
    if versioned := observation.versioned:
        attempt.version, attempt.changes = versioned.served, versioned.changes
    before = previous.record or RunRecord(attempt)
    if isinstance(whole := observation.whole, Failed):
        turns = list(dict.fromkeys([*observation.turns, *previous.memory.turns]))
        meta, memory = previous.meta, replace(previous.memory, turns=turns)
        attempt.outcome = "kept" if meta else "failed"
        attempt.error, attempt.failure = whole.failure.message, whole.failure
        record = before.followed_by(attempt)
    else:
        meta, memory, warnings = _published(seed, previous, observation, now)
        memory = replace(_after_writing(memory, previous.memory, observation), ignore=seed.ignore)
        remarks = [(part, w) for part, one in memory.outlines.items() for w in one.warnings]
        if seed.opted_in or seed.source:
            warnings += tuple(f"{p}: {w}" if p else w for p, w in remarks[:_MOST_REMARKS])
        held = _held(before, observation, versioned.pointers if versioned else None)
        if observation.held:
            attempt.outcome, attempt.held = "held", in_words(of_a_version(observation.held))
        record = before.followed_by(attempt)
        record.held = held
        record.warnings = warnings + (versioned.warnings if versioned else ())
        record.arrival = (
            _arrival(seed, previous, observation, meta, memory) if seed.deadline else None
        )
        record.learnt = learnt_silence(seed, previous.record, memory, observation.advances)
        record.learnt_lag_ms = _learnt_lag_ms(seed, previous.record, memory, meta.newest_item_at)
        if seed.learns_content_age and (budget := content_budget(seed, record)):
            meta.max_content_age_min = budget.minutes(meta.newest_item_at or now)
        record.etag = whole.etag if isinstance(whole, NewCopy) else before.etag
    memory.versions = versioned.pointers if versioned else previous.memory.versions
    record.served = memory.versions.served
    if meta:
        attempt.tell_of(meta)

    record.source, record.settings = seed.fingerprint(), seed.settings_digest()
    record.inputs, record.calendar = observation.inputs, observation.calendar
    record.host = observation.host or before.host
    record.failing = _failing_parts(record, observation, now)
    if record.failing:
        first = list(record.failing.items())[:_MOST_PART_ERRORS]
        errors = {name: failing.error for name, failing in first}
        attempt.failed_parts = FailedParts(len(record.failing), errors)
    _note_outlines(seed, record, memory.outlines)
    if progress := memory.progress:
        record.is_undated = bool(seed.reads_dates and progress.digest) and not progress.label
        attempt.advanced_at, record.advance_seen = progress.advanced_at, progress.seen
    return SeedState(meta, record, memory)


def _held(
    before: RunRecord, observation: Observation, pointers: Pointers | None
) -> dict[str, Findings]:
    """Return what is held after a good run. Only a part's own answer ends its hold."""
    held = {
        part: before.held[part]
        for part, answer in observation.parts.items()
        if part in before.held
        and (isinstance(answer, Failed) or (isinstance(answer, NotAsked) and not answer.kept))
    }
    for part, findings in observation.held.items():
        waiting = pointers.waiting.get(part) if pointers else None
        held[part] = replace(findings, version=waiting.version if waiting else 0)
    return held


def _note_outlines(seed: Seed, record: RunRecord, outlines: Mapping[str, Outline]) -> None:
    """Put into the record what a sweep needs to know of the served answers."""
    record.doubts, record.open, record.last_moves, record.reaches = {}, {}, {}, {}
    for part, outline in outlines.items():
        if doubt := outline.doubt or (outline.other_dates and outline.other_dates.doubt()):
            record.doubts[part] = one_line(doubt)
        if outline.findings:
            record.open[part] = outline.findings
        profile, moved = outline.profile, outline.movement
        if seed.min_ahead and profile and profile.furthest:
            record.reaches[part] = profile.furthest
        if moved and (moved.moves >= _MOVES_TO_LEARN or seed.max_unchanged != "auto"):
            has_later_dates = bool(profile and profile.newest) and moved.newest > moved.since
            record.last_moves[part] = LastMove(moved.since, moved.longest_ms, has_later_dates)


def _after_writing(
    memory: PublishState, before: PublishState, observation: Observation
) -> PublishState:
    """Return the memory with what a publish leaves in the store, which a new source keeps too."""
    failed = {name for name, answer in observation.parts.items() if isinstance(answer, Failed)}
    memory = replace(
        memory,
        outlines=_outlines(memory, before, observation),
        turns=list(observation.turns),
        validators={p: one for p, one in observation.validators.items() if p not in failed},
    )
    if isinstance(new := observation.whole, NewCopy):
        extra_keys = list(dict.fromkeys([*new.extra_keys, *before.extra_keys]))
        memory.extra_keys = extra_keys[: max(len(new.extra_keys), _MOST_EXTRA_KEYS)]
        memory.payload_size, memory.digests = new.payload_size, dict(new.digests)
    return memory


def _arrival(
    seed: Seed, previous: SeedState, observation: Observation, meta: Meta, memory: PublishState
) -> Arrival:
    """Return when the content last arrived, once this answer is published."""
    progress, known, now = memory.progress, previous.memory_for(seed), meta.fetched_at or 0
    assert progress
    before = previous.record.arrival if previous.record and known.progress else None
    dates = observation.whole.dates if isinstance(observation.whole, NewCopy) else None
    summaries = (memory.readings[part][0] for part in memory.dated_parts)
    newest = max((summary.day_end or summary.newest or 0 for summary in summaries), default=0)
    unit = dates.newest_unit() if dates else None
    has_advanced = progress.seen and progress.advanced_at == now
    is_revised = seed.met_by == "change" and known.revision not in (None, memory.revision)
    is_revised &= known.revision != "" or _is_news(observation)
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


def _is_news(observation: Observation) -> bool:
    return bool(observation.versioned and observation.versioned.is_news)


def _outlines(
    memory: PublishState, before: PublishState, observation: Observation
) -> dict[str, Outline]:
    """Return the outline of each answer that the new copy is made of, new or carried over."""
    outlines, whole = {}, observation.whole
    answers: dict[str, Answer | NewCopy] = {**observation.parts} or {WHOLE: whole}
    doubt = whole.dates.doubt() if isinstance(whole, NewCopy) and whole.dates else None
    for part, answer in answers.items():
        if isinstance(answer, Fetched | NewCopy):
            outline = outlines[part] = replace(answer.outline, doubt=answer.outline.doubt or doubt)
            if outline.records == 0 and (earlier := memory.outlines.get(part)):
                outline.fields = list(dict.fromkeys(outline.fields + earlier.fields))  # a quiet day
        elif earlier := before.outlines.get(part):
            outlines[part] = replace(earlier, doubt=earlier.doubt or doubt)
    return outlines


def _failing_parts(before: RunRecord, observation: Observation, now: int) -> dict[str, Failing]:
    failing = {}
    for name, answer in observation.parts.items():
        if isinstance(answer, Failed):
            since = min(before.failing[name].since, now) if name in before.failing else now
            failing[name] = Failing(since, answer.failure.message, answer.failure)
        elif isinstance(answer, NotAsked) and not answer.kept and name in before.failing:
            failing[name] = before.failing[name]
    return failing


def _published(
    seed: Seed, previous: SeedState, observation: Observation, now: int
) -> tuple[Meta, PublishState, tuple[str, ...]]:
    """Return the new copy's meta, what to remember of it, and the warnings about it."""
    memory, answer = previous.memory_for(seed), observation.whole
    hook_failed = isinstance(answer, NewCopy) and seed.reads_dates and answer.dates is None
    if not isinstance(answer, NewCopy):
        dates = {part: memory.readings[part][0].at(now) for part in memory.dated_parts}
        answer = NewCopy(previous.meta.record_count if previous.meta else None)
    elif answer.dates:
        dates = answer.dates.readings(memory.readings, memory.day_first, memory.releases)
        carried = _carried_dates(previous.memory, observation, now) if seed.source else {}
        dates |= {part: one for part, one in carried.items() if part in answer.copies}
        outlines = (previous.memory.outlines.get(part, Outline()) for part in carried)
        items = (item for outline in outlines for item in outline.items)
        memory = _remembered(seed, memory, answer.dates, dates, items)
        if answer.groups and answer.groups.is_complete:
            memory.readings = {name: memory.readings[name] for name in dates}
    else:
        dates, memory = {}, replace(memory, dated_parts=[])

    meta = Meta(now, answer.records, seed.source_version)
    meta.newest_item_at = max((d.newest for d in dates.values() if d.newest), default=None)
    meta.oldest_item_at = min((d.oldest for d in dates.values() if d.oldest), default=None)
    if seed.declares_budgets:
        earlier = _earlier_parts(seed, previous, hook_failed)
        meta.parts = _declared_groups(seed, answer.groups, dates, earlier, now)
    elif seed.parts or seed.max_part_age:
        meta.parts = _parts(seed, answer, dates, _earlier_parts(seed, previous, hook_failed), now)
        # With keep_data = false a failed part has no copy, only its dates.
        of_parts = [meta.parts[name].newest_item_at or 0 for name in seed.parts]
        meta.newest_item_at = max([meta.newest_item_at or 0, *of_parts]) or None
    if seed.max_content_age:
        meta.max_content_age_min = seed.max_content_age.minutes(meta.newest_item_at or now)

    extent = Extent(meta.record_count or 0, meta.oldest_item_at, meta.newest_item_at)
    label = max((summary.label for summary in dates.values() if summary.label), default=None)
    position = Position(extent, label, answer.position, _is_news(observation))
    if len(answer.copies) < len(seed.parts) and not seed.keep_data:
        position = Position(Extent())  # a part is missing, which is no change at the source
    progress = follow(memory.progress, position, now, 1 if seed.watched else _REMEMBERED_DIGESTS)
    meta.advanced_at = progress.advanced_at if seed.max_silence else None
    warnings = (*answer.warnings, *progress.warnings(position)) if seed.opted_in else ()
    return (
        meta,
        replace(memory, progress=progress, revision=answer.revision or memory.revision),
        warnings,
    )


def _carried_dates(
    before: PublishState, observation: Observation, now: int
) -> dict[str, DateSummary]:
    """Return the dates of a source's parts without a new answer. A failed one's stand still."""
    dates = {}
    for part, answer in observation.parts.items():
        if not isinstance(answer, Fetched) and part in before.dated_parts:
            summary = before.readings[part][0]
            dates[part] = summary.at(now) if isinstance(answer, NotModified) else summary
    return dates


def _remembered(
    seed: Seed,
    memory: PublishState,
    column: DateColumn,
    dates: dict[str, DateSummary],
    carried_items: Iterable[str],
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
        first_dates=column.first_dates(carried_items),
        day_first=column.day_first,
    )


def _earlier_parts(seed: Seed, previous: SeedState, hook_failed: bool) -> dict[str, PartMeta]:
    """Return the parts of the served copy, less any that the declaration no longer has."""
    if previous.meta is None or previous.memory.source != seed.fingerprint():
        return {}
    removed = set(previous.memory.turns) - seed.parts.keys()
    return {
        name: PartMeta(part.fetched_at) if hook_failed else part
        for name, part in (previous.meta.parts or {}).items()
        if name not in removed
    }


def _parts(
    seed: Seed,
    answer: NewCopy,
    dates: dict[str, DateSummary],
    earlier: dict[str, PartMeta],
    now: int,
) -> dict[str, PartMeta]:
    """Return the declared parts; and, where each has a budget, the groups of the dates.

    `earlier` keeps a group that has vanished in sight, so that it goes stale.
    """
    respelled = {f"{name}.0" for name in dates} - dates.keys()  # the group 1.0 lives on as 1
    no_parts = {
        WHOLE,
        *respelled,
        *([] if dates.get(NO_GROUP, DateSummary()).newest else [NO_GROUP]),
    }
    groups = [name for name in (*dates, *earlier) if name not in no_parts and seed.max_part_age]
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


def silence_from(seed: Seed, advances: Sequence[int], memory: PublishState) -> Budget | None:
    """Return a budget from its advances or, until there are enough, from its content's dates."""
    turn = 0 if seed.watched else seed.schedule.two_runs().ms // 2  # by which we may be late
    learnt = from_releases(advances, seed.business_calendar, min(turn, DAY))
    if learnt and advances[-1] - advances[0] < DAY and len(advances) < HISTORY_LIMIT:
        return Budget(max(learnt.ms, DAY))  # its first night is still to come
    return learnt or from_dates(memory.releases, seed.business_calendar, min(turn, DAY))


def _learns(seed: Seed) -> bool:
    return seed.learns_silence or seed.learns_content_age


def _learnt_lag_ms(
    seed: Seed, record: RunRecord | None, memory: PublishState, newest: int | None
) -> int | None:
    """Return how old the newest item was at the last advance, in whole hours; if one was seen.

    It at most doubles, within the first budget, so that old dates are not learnt as usual.
    """
    progress, first = memory.progress, seed.max_content_age
    if not (seed.learns_content_age and first and progress and progress.seen and newest):
        return None
    known = record.learnt_lag_ms if record else None
    if known is not None and not has_news(record, progress):
        return known
    most_ms = first.span(newest) if known is None else min(first.span(newest), 2 * known + HOUR)
    lag_ms = min(max(progress.advanced_at - newest, 0), most_ms)
    return lag_ms + -lag_ms % HOUR


def has_news(record: RunRecord | None, progress: Progress) -> bool:
    """Return whether there is anything to learn. Only an advance teaches, so no stall does."""
    return not (record and record.learnt and record.last.advanced_at == progress.advanced_at)


def learnt_silence(
    seed: Seed, record: RunRecord | None, memory: PublishState, stored: Sequence[int] | None
) -> tuple[str, str | None] | None:
    """Return the budget for `max_silence = "auto"` and its calendar, or None if there is none yet.

    `record` is the one from before this run. Without the `stored` advances, its budget stands.
    """
    if not (_learns(seed) and (progress := memory.progress)):
        return None
    if not has_news(record, progress) or (progress.seen and stored is None):
        return record.learnt if record else None
    advances = sorted({progress.advanced_at, *(stored or ())}) if progress.seen else []
    budget = silence_from(seed, advances, memory)
    longest = max((later - earlier for earlier, later in pairwise(advances)), default=0)
    until_then = seed.max_silence if seed.learns_silence else seed.max_content_age
    if budget is None and until_then and 2 * longest > until_then.ms:
        budget = Budget(max(2 * longest // DAY * DAY, until_then.ms))
    return (str(budget), budget.calendar.name) if budget else None
