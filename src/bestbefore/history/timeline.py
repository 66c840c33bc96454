"""A seed's past: its runs, its advances, and its status for as long as anyone was looking."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any, NamedTuple

from bestbefore.core.check import RANK, SEVERITY, Severity
from bestbefore.core.records import HISTORY_LIMIT, NOT_OBSERVED, Advance, Attempt, Change
from bestbefore.core.seed import Seed
from bestbefore.dates.moments import MINUTE, iso
from bestbefore.history.logbook import read_logbook
from bestbefore.stores.keys import own_key
from bestbefore.stores.renaming import as_stored
from bestbefore.stores.store import Store


class Stretch(NamedTuple):
    """A time under one status, in Unix milliseconds."""

    start: int
    end: int | None  # None for an incident that goes on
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

    def to_dict(self) -> dict[str, Any]:
        times = {"from": iso(self.start), "until": self.end and iso(self.end)}
        verdict = {"status": self.status, "cause": self.cause, "reason": self.reason}
        return times | verdict | ({"severity": self.severity} if self.escalated else {})


@dataclass(frozen=True)
class History:
    """Each list is oldest first."""

    runs: list[Attempt]
    advances: list[Advance]
    statuses: list[Stretch]
    incidents: list[Stretch]

    def to_dict(self) -> dict[str, Any]:
        advances = [{"at": iso(a.at), "newestItemAt": a.newest_item_at} for a in self.advances]
        return {
            "runs": [_run_to_dict(run) for run in self.runs],
            "advances": advances,
            "statuses": [stretch.to_dict() for stretch in self.statuses],
            "incidents": [stretch.to_dict() for stretch in self.incidents],
        }


def _run_to_dict(run: Attempt) -> dict[str, Any]:
    timing = {"at": iso(run.at), "outcome": run.outcome, "durationMs": run.duration_ms}
    if run.action:
        timing["action"] = run.action
    return timing | {"records": run.records, "newestItemAt": run.newest_item_at, "error": run.error}


def read_history(seed: Seed, store: Store, now: int) -> History:
    """Return what the store holds of a seed's past, up to `now`."""
    (seed,) = as_stored([seed], store)
    runs = {run.id: run for run in store.entries(own_key(seed, "runs"), Attempt, HISTORY_LIMIT)}
    advances = store.entries(own_key(seed, "advances"), Advance, HISTORY_LIMIT)
    changes = store.entries(own_key(seed, "changes"), Change, HISTORY_LIMIT)
    latest = now
    for change in reversed(changes):  # the stored order holds, even where a clock was ahead
        change.at = latest = min(change.at, latest)
    start = min([now, *(run.at for run in runs.values()), *(change.at for change in changes)])
    statuses = _timeline(changes, read_logbook(store).observed, start, now)
    return History(list(runs.values()), advances, statuses, _incidents(changes))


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


def _incidents(changes: list[Change]) -> list[Stretch]:
    """Return each unbroken time of trouble, under its worst status."""
    incidents: list[Stretch] = []
    for change in changes:
        found = Stretch.of(change, change.at, None)
        if not incidents or incidents[-1].end is not None:
            if _rank(found):
                incidents.append(found)
        elif not _rank(found):
            incidents[-1] = incidents[-1]._replace(end=change.at)
        elif _rank(found) > _rank(incidents[-1]):
            incidents[-1] = found._replace(start=incidents[-1].start)
    return incidents


def _rank(stretch: Stretch) -> int:
    """Return 0 for a status that is no trouble, and more for a worse one."""
    return RANK[stretch.severity or "ok"]
