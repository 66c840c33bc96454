"""A seed's past: its runs, advances and incidents, and its status for as long as anyone looked."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, Protocol

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from bestbefore.dates.moments import MINUTE, iso
from bestbefore.model.seed import Seed
from bestbefore.monitor.history.logbook import read_logbook
from bestbefore.store.keys import MUTE_CHANGES_KEY, own_key
from bestbefore.store.renaming import as_stored
from bestbefore.store.store import Store
from bestbefore.verdict.check import RANK, SEVERITY, Check, Severity
from bestbefore.verdict.mutes import split_part
from bestbefore.verdict.records import (
    HISTORY_LIMIT,
    NOT_OBSERVED,
    Advance,
    Attempt,
    Change,
    FailedParts,
    MuteChange,
    Outcome,
)


class StretchReply(Struct, kw_only=True):
    """A time with one status, as JSON. An incident has its `steps` too."""

    start: str = field(name="from")
    until: str | None
    status: str
    cause: str | None
    reason: str
    severity: Severity | UnsetType | None = UNSET  # only where `escalate` has raised it
    steps: "list[StretchReply] | UnsetType" = UNSET


class Stretch(NamedTuple):
    """A time under one status, in Unix milliseconds."""

    start: int
    end: int | None  # None for one that goes on
    status: str
    cause: str | None = None
    reason: str = ""
    escalated: bool = False

    @classmethod
    def of(cls, change: Change, start: int, end: int | None) -> "Stretch":
        return cls(start, end, change.status, change.cause, change.reason, change.escalated)

    @property
    def severity(self) -> Severity | None:
        """None for a time that was not observed."""
        return "critical" if self.escalated else SEVERITY.get(self.status)

    def reply(self, steps: list[StretchReply] | UnsetType = UNSET) -> StretchReply:
        return StretchReply(
            start=iso(self.start),
            until=iso(self.end) if self.end else None,
            status=self.status,
            cause=self.cause,
            reason=self.reason,
            severity=self.severity if self.escalated else UNSET,
            steps=steps,
        )


class Incident(NamedTuple):
    steps: list[Stretch]  # oldest first; never empty
    ended_as: str | None = None  # the status that followed

    @property
    def start(self) -> int:
        return self.steps[0].start

    @property
    def end(self) -> int | None:
        """None for an incident that goes on."""
        return self.steps[-1].end

    @property
    def title(self) -> Stretch:
        """The step that names it: the present one while it goes on, and then the worst."""
        return self.steps[-1] if self.end is None else max(self.steps, key=_rank)

    def reply(self) -> StretchReply:
        whole = self.title._replace(start=self.start, end=self.end)
        return whole.reply([step.reply() for step in self.steps])


class _Dated(Protocol):
    at: int
    before_first_run: bool


def incidents_in(
    seed: Seed, changes: list[Change], present: Check | None, now: int
) -> list[Incident]:
    """Return the incidents, oldest first. With `present`, the last agrees with that check."""
    if present:
        changes = _up_to_date(changes, present, now)
    changes = changes[first_wait(seed, changes, now, bool(present and present.is_first_run)) :]
    incidents: list[Incident] = []
    steps: list[Stretch] = []
    ends = [*(change.at for change in changes[1:]), None]
    for change, end in zip(changes, ends, strict=False):
        step = Stretch.of(change, change.at, end)
        if _rank(step):
            steps.append(step)
        elif steps:
            incidents.append(Incident(steps, change.status))
            steps = []
    if steps:
        if present:
            steps[-1] = steps[-1]._replace(reason=present.reason)
        incidents.append(Incident(steps))
    return incidents


def undo_wrong_clocks(changes: Sequence[_Dated], now: int) -> int:
    """Move each change back to the next, or to `now`, where a clock was ahead: the stored order
    holds. Return the moment of the first, or `now` if there is none.
    """
    latest = now
    for change in reversed(changes):
        change.at = latest = min(change.at, latest)
    return latest


def first_wait(seed: Seed, changes: Sequence[_Dated], now: int, is_running: bool = False) -> int:
    """Return how many of the first changes were only a new seed's wait for its first run.

    That wait is no incident if it took no longer than `max_stale`. While it lasts, it is excused
    only if the run `is_running`.
    """
    count = next((i for i, one in enumerate(changes) if not one.before_first_run), len(changes))
    is_over = count < len(changes)
    if not count or not (is_over or is_running):
        return 0
    start, end = changes[0].at, changes[count].at if is_over else now
    return 0 if seed.max_stale.is_exceeded(start, end) else count


def _up_to_date(changes: list[Change], present: Check, now: int) -> list[Change]:
    """Return the changes with the one that the next sweep will record, if there is one."""
    escalated = present.severity == "critical" and present.is_escalated
    verdict = present.status, present.cause, escalated
    if changes and verdict == (changes[-1].status, changes[-1].cause, changes[-1].escalated):
        return changes
    is_waiting = present.status == "EMPTY" and present.cause in (None, "job")
    before_first_run = is_waiting and (changes[-1].before_first_run if changes else True)
    change = Change(now, present.status, present.cause, present.reason, escalated, before_first_run)
    return [*changes, change]


def _rank(stretch: Stretch) -> int:
    """Return 0 for a status that is no trouble, and more for a worse one."""
    return RANK[stretch.severity or "ok"]


class RunReply(Struct, rename="camel"):
    at: str
    outcome: Outcome
    duration_ms: int
    records: int | None
    newest_item_at: int | None
    error: str | None
    action: str | UnsetType = UNSET
    failed_parts: FailedParts | UnsetType = UNSET
    version: int | UnsetType = UNSET
    changes: str | UnsetType = UNSET  # in words
    added: int | UnsetType = UNSET
    removed: int | UnsetType = UNSET
    revised: int | UnsetType = UNSET


class AdvanceReply(Struct, rename="camel"):
    at: str
    newest_item_at: int | None


class MuteChangeReply(Struct):
    at: str
    name: str
    until: str | None
    note: str


class HistoryReply(Struct):
    """A seed's past as JSON, oldest first."""

    runs: list[RunReply]
    advances: list[AdvanceReply]
    statuses: list[StretchReply]
    incidents: list[StretchReply]
    mutes: list[MuteChangeReply]


@dataclass(frozen=True)
class History:
    """Each list is oldest first."""

    runs: list[Attempt]
    advances: list[Advance]
    statuses: list[Stretch]
    incidents: list[Incident]
    is_trimmed: bool  # the store has dropped its oldest changes of status
    mutes: list[MuteChange]

    @property
    def gaps(self) -> list[Stretch]:
        """The times that were not observed, with those that touch made one."""
        gaps: list[Stretch] = []
        for stretch in self.statuses:
            if stretch.status != NOT_OBSERVED or stretch.start == stretch.end:
                continue
            if gaps and gaps[-1].end == stretch.start:
                gaps[-1] = gaps[-1]._replace(end=stretch.end)
            else:
                gaps.append(stretch)
        return gaps

    def to_dict(self) -> dict[str, Any]:
        """Return it in the form of `HistoryReply`."""
        reply = HistoryReply(
            list(map(_run_reply, self.runs)),
            [AdvanceReply(iso(one.at), one.newest_item_at) for one in self.advances],
            [stretch.reply() for stretch in self.statuses],
            [incident.reply() for incident in self.incidents],
            [
                MuteChangeReply(iso(m.at), m.name, iso(m.until) if m.until else None, m.note)
                for m in self.mutes
            ],
        )
        document: dict[str, Any] = msgspec.to_builtins(reply)
        return document


def _run_reply(run: Attempt) -> RunReply:
    figures = run.records, run.newest_item_at, run.error
    optional = run.action or UNSET, run.failed_parts or UNSET, run.version or UNSET
    reply = RunReply(iso(run.at), run.outcome, run.duration_ms, *figures, *optional)
    if (changes := run.changes) is not None:
        reply.changes = changes.text
        reply.added, reply.removed, reply.revised = changes.added, changes.removed, changes.revised
    return reply


def read_history(seed: Seed, store: Store, now: int, present: Check | None = None) -> History:
    """Return what the store holds of a seed's past, up to `now`.

    With its `present` check, the incidents agree with that, even before a sweep has recorded it.
    """
    mutes = mute_changes(seed, store)
    (seed,) = as_stored([seed], store)
    runs = {run.id: run for run in store.entries(own_key(seed, "runs"), Attempt, HISTORY_LIMIT)}
    advances = store.entries(own_key(seed, "advances"), Advance, HISTORY_LIMIT)
    changes = store.entries(own_key(seed, "changes"), Change, HISTORY_LIMIT)
    start = min([undo_wrong_clocks(changes, now), *(run.at for run in runs.values())])
    if is_trimmed := len(changes) >= HISTORY_LIMIT:  # earlier time may well have been observed
        start = changes[0].at
    statuses = _timeline(changes, read_logbook(store).observed, start, now)
    incidents = incidents_in(seed, changes, present, now)
    return History(list(runs.values()), advances, statuses, incidents, is_trimmed, mutes)


def _timeline(
    changes: list[Change], observed: list[tuple[int, int]], start: int, now: int
) -> list[Stretch]:
    """Return the statuses from `start` to `now`, with `NOT_OBSERVED` where no sweep looked."""
    times = [change.at for change in changes]
    stretches: list[Stretch] = []
    reached = start
    for first, last in observed:
        if not times or last < times[0]:
            continue
        first = max(first, times[0])
        if first - reached > (0 if stretches else MINUTE):
            stretches.append(Stretch(reached, first, NOT_OBSERVED))
        seen = changes[bisect_right(times, first) - 1 : bisect_right(times, last)]
        ends = [*(change.at for change in seen[1:]), last]
        for change, end in zip(seen, ends, strict=True):
            since = max(change.at, first)
            stretches.append(Stretch.of(change, since, end))
        reached = last
    if now - reached > MINUTE:
        stretches.append(Stretch(reached, now, NOT_OBSERVED))
    return stretches


def mute_changes(seed: Seed, store: Store) -> list[MuteChange]:
    """Return the changes that concern a seed, under its name or its former one, oldest first."""
    names = [seed.name, seed.was] if seed.was else [seed.name]
    return [
        change
        for change in store.entries(MUTE_CHANGES_KEY, MuteChange, HISTORY_LIMIT)
        if any(fnmatchcase(name, split_part(change.name)[0]) for name in names)
    ]
