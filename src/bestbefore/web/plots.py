"""The geometry of a seed's plots. Positions are percentages, so that a plot fits any width."""

from collections.abc import Sequence
from typing import NamedTuple

from bestbefore.dates.moments import DAY, HOUR, MINUTE, from_ms
from bestbefore.dates.words import briefly_both
from bestbefore.monitor.history.incidents import Stretch
from bestbefore.monitor.history.timeline import History
from bestbefore.verdict.check import SEVERITY
from bestbefore.verdict.clocks.reading import ClockReading, Readings
from bestbefore.verdict.records import Attempt, Meta

_LEAST_WINDOW_MS = 7 * DAY  # takes in a weekend; a longer budget is shown three times over
_LEAST_BAND_PERCENT = 0.6  # two pixels on a phone, so that a short gap or incident is seen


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
        self.failures = sorted(
            {self._x(r.at) for r in runs if r.has_failure and r.at >= self._start}
        )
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
        return Plot(
            kind.title, line, area, budget_y, budget_words, peak_words, SEVERITY[kind.status]
        )
