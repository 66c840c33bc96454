"""A seed's incidents, runs and unobserved times, as its page lists them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import urlencode

from bestbefore.dates.moments import MINUTE, SECOND, from_ms
from bestbefore.dates.words import counted, exactly, roughly
from bestbefore.monitor.history.incidents import Incident, Stretch
from bestbefore.monitor.history.timeline import History
from bestbefore.verdict.check import Severity
from bestbefore.verdict.records import Attempt
from bestbefore.web.views import STATUS_WORDS

T = TypeVar("T")

# Unless all are asked for, so many of the latest are shown: together, about two screenfuls.
_INCIDENTS_SHOWN = 10
_STEPS_SHOWN = 6
_RUNS_SHOWN = 12
_GAPS_SHOWN = 3

_OUTCOME_WORDS = {
    "published": "Published",
    "kept": "Failed, good copy kept",
    "failed": "Failed",
    "busy": "Busy",
}
_ACTION_WORDS = {
    "run": "Run by hand",
    "accept": "Run with the guards off",
}


@dataclass(frozen=True)
class Latest(Generic[T]):
    """The end of a list, newest first, and how long the whole is."""

    shown: Sequence[T]
    total: int

    @property
    def is_cut(self) -> bool:
        return len(self.shown) < self.total


class RunRow(NamedTuple):
    at: int
    severity: Severity | None  # None for a rollback, which fetches nothing
    what: str
    duration_ms: int | None
    detail: str


class Past:
    """`query` may have `incidents=all`, `gaps=all`, and `runs=all` or `runs=failed`."""

    def __init__(self, history: History, query: Mapping[str, str], now: int) -> None:
        self._query, self._now, self._gaps = query, now, history.gaps
        self.is_trimmed = history.is_trimmed
        self.incidents = self._latest(history.incidents, "incidents", _INCIDENTS_SHOWN)
        self.gaps = self._latest(self._gaps, "gaps", _GAPS_SHOWN)
        failed = [run for run in history.runs if run.has_failure]
        self.failed_count, self.only_failed = len(failed), query.get("runs") == "failed"
        runs = self._latest(history.runs, "runs", _RUNS_SHOWN)
        shown = failed[::-1] if self.only_failed else runs.shown
        self.runs = Latest([_row(run) for run in shown], runs.total)

    def _latest(self, entries: Sequence[T], parameter: str, most: int) -> Latest[T]:
        shown = entries if self._query.get(parameter) == "all" else entries[-most:]
        return Latest(shown[::-1], len(entries))

    def steps(self, incident: Incident) -> Latest[Stretch]:
        return self._latest(incident.steps, "incidents", _STEPS_SHOWN)

    def link(self, parameter: str, value: str) -> str:
        """Return this page's address with one list changed, at that list."""
        return f"?{urlencode({**self._query, parameter: value})}#{parameter}"

    def unobserved_ms(self, start: int = 0, end: int | None = None) -> int:
        """Return how much of a span no sweep looked at; by default, of the whole history."""
        end = end or self._now
        return sum(max(min(gap.end or end, end) - max(gap.start, start), 0) for gap in self._gaps)

    def time(self, moment: int) -> str:
        """Return `2 May, 14:16:05 UTC`, with the year if it is not this one."""
        at = from_ms(moment)
        year = "" if at.year == from_ms(self._now).year else f" {at.year}"
        return f"{at.day} {at:%b}{year}, {at:%H:%M:%S} UTC"

    @staticmethod
    def length(ms: int) -> str:
        """Return `40 seconds` or `3 hours`."""
        if SECOND <= ms < MINUTE:
            return exactly(ms - ms % SECOND)
        return roughly(ms // MINUTE)

    @staticmethod
    def status(step: Stretch) -> str:
        """Return a step's status in the words of the headline."""
        is_first_run = step.status == "EMPTY" and step.cause is None
        return STATUS_WORDS["FIRST_RUN"] if is_first_run else STATUS_WORDS[step.status]


def _row(run: Attempt) -> RunRow:
    """Return a run, or a person's action, in words."""
    records = "" if run.records is None else counted(run.records, "record")
    if run.action == "rollback":
        return RunRow(run.at, None, "Rolled back", None, records and f"to a copy with {records}")
    what = _OUTCOME_WORDS[run.outcome]
    severity: Severity = "critical" if run.outcome == "failed" else "degraded"
    if run.outcome == "published" and run.failed_parts:
        what = f"Published, {counted(run.failed_parts.count, 'part')} failed"
    elif run.outcome == "published":
        severity = "ok"
    if run.action == "accept" and run.outcome == "published" and not run.failed_parts:
        what = "Accepted by hand"
    elif run.action:
        what = f"{_ACTION_WORDS.get(run.action, run.action)}: {what.lower()}"
    detail = run.error or (run.failed_parts.text if run.failed_parts else records)
    return RunRow(run.at, severity, what, run.duration_ms, detail)
