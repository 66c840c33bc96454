"""A seed's incidents: each unbroken time of trouble, as the statuses that it went through."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from msgspec import UNSET, Struct, UnsetType, field

from bestbefore.dates.moments import iso
from bestbefore.model.seed import Seed
from bestbefore.verdict.check import RANK, SEVERITY, Check, Severity
from bestbefore.verdict.records import Change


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
    return count if end - start <= seed.max_stale.span(start) else 0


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
