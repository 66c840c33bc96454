"""A seed's past: its runs, its advances, and its status for as long as anyone was looking."""

from bisect import bisect_right
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType

from bestbefore.dates.moments import MINUTE, iso
from bestbefore.model.seed import Seed
from bestbefore.monitor.history.incidents import (
    Incident,
    Stretch,
    StretchReply,
    incidents_in,
    undo_wrong_clocks,
)
from bestbefore.monitor.history.logbook import read_logbook
from bestbefore.store.keys import MUTE_CHANGES_KEY, own_key
from bestbefore.store.renaming import as_stored
from bestbefore.store.store import Store
from bestbefore.verdict.check import Check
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


class RunReply(Struct, rename="camel"):
    at: str
    outcome: Outcome
    duration_ms: int
    records: int | None
    newest_item_at: int | None
    error: str | None
    action: str | UnsetType = UNSET
    failed_parts: FailedParts | UnsetType = UNSET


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
    is_trimmed: bool = False  # the store has dropped its oldest changes of status
    mutes: list[MuteChange] = field(default_factory=list)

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
    optional = run.action or UNSET, run.failed_parts or UNSET
    return RunReply(iso(run.at), run.outcome, run.duration_ms, *figures, *optional)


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
