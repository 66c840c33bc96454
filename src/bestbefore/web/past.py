"""A seed's past as its page shows it: lists of incidents and runs, and plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import urlencode

from bestbefore.dates.moments import DAY, HOUR, MINUTE, SECOND, from_ms
from bestbefore.dates.words import briefly_both, counted, exactly, roughly
from bestbefore.monitor.history.timeline import History, Incident, Stretch
from bestbefore.verdict.check import SEVERITY, Severity
from bestbefore.verdict.clocks.reading import ClockReading, Readings
from bestbefore.verdict.records import Attempt, Meta
from bestbefore.web.views import STATUS_WORDS

T = TypeVar("T")

# Unless all are asked for, so many of the latest are shown: together, about two screenfuls.
_INCIDENTS_SHOWN = 10
_STEPS_SHOWN = 6
_RUNS_SHOWN = 12
_GAPS_SHOWN = 3

_OUTCOME_WORDS = {
    "published": "Published",
    "held": "Held, good copy kept",
    "kept": "Failed, good copy kept",
    "failed": "Failed",
    "busy": "Busy",
}
_ACTION_WORDS = {"run": "Run by hand", "accept": "Run with the guards off"}
_LEAST_WINDOW_MS = 7 * DAY  # takes in a weekend; a longer budget is shown three times over
_LEAST_BAND_PERCENT = 0.6  # two pixels on a phone, so that a short gap or incident is seen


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
        return RunRow(
            run.at,
            None,
            "Rolled back",
            None,
            records and f"to a copy with {records}{run.version_text}",
        )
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
    detail = (
        run.error
        or run.held
        or (run.failed_parts.text if run.failed_parts else records + run.version_text)
    )
    return RunRow(run.at, severity, what, run.duration_ms, detail)


class Plot(NamedTuple):
    title: str
    line: str  # an SVG path, in a box of 100 by 100
    area: str
    budget_y: float
    budget: str
    peak: str
    when_spent: str


class Band(NamedTuple):
    x: float
    width: float
    severity: str
    stretch: Stretch


class Chart:
    """Each clock's age over time. It climbs steadily, and drops at a run that moves it."""

    def __init__(self, history: History, readings: Readings, meta: Meta | None, now: int) -> None:
        runs = sorted((run for run in history.runs if run.at <= now), key=lambda run: run.at)
        # A frequent seed's statuses reach further back than its runs, which the lines are made of.
        first = runs[0].at if runs else min((s.start for s in history.statuses), default=now)
        if meta and (runs[-1].at if runs else 0) < (meta.fetched_at or 0) <= now:
            at = meta.fetched_at or 0
            runs.append(Attempt("", at, "published", 0, None, None, at, meta.newest_item_at))
        plotted = [reading for reading in readings if reading.kind.title and reading.budget_min]
        plotted.sort(key=lambda reading: reading.kind.page_order)
        window = max([_LEAST_WINDOW_MS, *(3 * (r.budget_min or 0) * MINUTE for r in plotted)])
        first = min([first, now - MINUTE, *(run.at for run in runs[:1])])
        self._start, self._now = max(first, now - window), now
        self.plots = [plot for reading in plotted if (plot := self._plot(reading, runs))]
        inside = [s for s in history.statuses if (s.end or now) > max(s.start, self._start)]
        # No data, before any incident, was the wait for the first run.
        troubled_from = history.incidents[0].start if history.incidents else now
        inside = [s for s in inside if s.status != "EMPTY" or s.start >= troubled_from]
        # The narrow ones are drawn last, as they may have been widened over their neighbours.
        self.bands = sorted(map(self._band, inside), key=lambda band: -band.width)
        failed = [run.at for run in runs if run.has_failure and run.at >= self._start]
        self.failures = sorted(set(map(self._x, failed)))
        self.ticks = [self._label(self._start + (now - self._start) * i // 4) for i in range(4)]

    def _band(self, stretch: Stretch) -> Band:
        x = self._x(stretch.start)
        width = max(round(self._x(stretch.end or self._now) - x, 2), _LEAST_BAND_PERCENT)
        return Band(min(x, round(100 - width, 2)), width, stretch.severity or "unknown", stretch)

    def _x(self, moment: int) -> float:
        """Return how far across the plot a moment lies, in percent."""
        return round(100 * max(moment - self._start, 0) / (self._now - self._start), 2)

    def _label(self, moment: int) -> str:
        """Return a moment as a label for the axis, as exact as the span needs."""
        at, span = from_ms(moment), self._now - self._start
        if span > 4 * DAY:
            return f"{at:%b %Y}" if span > 300 * DAY else f"{at.day} {at:%b}"
        if span < 10 * MINUTE:
            return f"{at:%H:%M:%S}"
        return f"{at:%a %H:%M}" if span > 12 * HOUR else f"{at:%H:%M}"

    def _plot(self, reading: ClockReading, runs: Sequence[Attempt]) -> Plot | None:
        """Return one clock's plot, or None if no run in the window had started that clock."""
        kind, budget, climbs = reading.kind, (reading.budget_min or 0) * MINUTE, []
        latest = getattr(runs[-1], kind.attempt_field) if runs else None
        for run, end in zip(runs, [*(run.at for run in runs[1:]), self._now], strict=False):
            if (since := getattr(run, kind.attempt_field)) and end > self._start:
                if since == latest:  # the reading may know better, as a deadline's first one does
                    since = reading.since or since
                climbs.append([(t, max(t - since, 0)) for t in (max(run.at, self._start), end)])
        if not climbs:
            return None
        peak = max(climb[1][1] for climb in climbs)
        top = max(peak, budget) * 1.12  # leaves room for the label above the line
        points = [(self._x(t), round(100 - 100 * age / top, 1)) for c in climbs for t, age in c]
        line = "M" + "L".join(f"{x} {y}" for x, y in points)
        area = f"{line}V100H{points[0][0]}Z"
        peak_words, budget_words = briefly_both(peak // MINUTE, budget // MINUTE)
        budget_y = round(100 - 100 * budget / top, 1)
        when_spent = SEVERITY[kind.status]
        return Plot(kind.title, line, area, budget_y, budget_words, peak_words, when_spent)
