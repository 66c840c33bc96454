"""`/metrics`. Moments and budgets, not ages: a rule works those out at any time."""

from collections.abc import Iterator
from functools import partial

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, SummaryMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.dates.moments import MINUTE, SECOND, parse_iso
from bestbefore.errors import StoreError
from bestbefore.monitor.report import Report, severity_for_alerts
from bestbefore.runtime.logs import log
from bestbefore.verdict.check import RANK, Check, PartCheck, parts_worst_first
from bestbefore.verdict.clocks import CLOCK_KINDS
from bestbefore.verdict.clocks.reading import ClockKind
from bestbefore.verdict.records import Meta, RunRecord
from bestbefore.web.schema import replies
from bestbefore.web.site import NO_STORE, site_of

_Gauges = dict[str, GaugeMetricFamily]
_Figures = dict[str, float | None]
_SEED_KINDS = [kind for kind in CLOCK_KINDS if not kind.per_part]
_PART_KINDS = [kind for kind in CLOCK_KINDS if kind.per_part]
_MOST_PARTS = 10_000  # of one seed; each is two series in every scrape
GAUGES = {
    "severity": "0 is ok, 1 degraded and 2 critical.",
    "muted": "1 while a mute or a maintenance window holds its alerts back, or else 0.",
    "alert_severity": "The severity that alerts go by: without muted parts, and 0 while muted.",
    "records": "The records being served.",
    "findings": "How many findings it has, of held releases and of the served one.",
    "held_version": "The number of the version that is held.",
    "parts": "How many parts it has.",
    "stale_parts": "How many of its parts are stale.",
    **dict(kind.since_metric for kind in _SEED_KINDS),
    "best_before_timestamp_seconds": "When the first budget runs out.",
    **dict(kind.budget_metric for kind in _SEED_KINDS),
    "last_run_duration_seconds": "How long the last run took.",
}
PART_GAUGES = dict(metric for k in _PART_KINDS for metric in (k.since_metric, k.budget_metric))


@replies(str, media_type="text/plain", errors=())
def metrics(request: Request) -> Response:
    """Return the metrics. If the store cannot be read, only `bestbefore_store_up`, as 0."""
    try:
        report = site_of(request).project.status()
    except StoreError as error:
        log.error("%s", error)
        report = None
    return Response(generate_latest(_Health(report)), 200, NO_STORE, "text/plain; version=0.0.4")


class _Health(Collector):
    def __init__(self, report: Report | None) -> None:
        self._report = report

    def collect(self) -> Iterator[Metric]:
        report = self._report
        up = report is not None and not report.blind
        yield GaugeMetricFamily("bestbefore_store_up", "Whether the store could be read.", int(up))
        if report is None:
            return
        what = "Included files with a mistake, whose seeds are not watched."
        yield GaugeMetricFamily("bestbefore_unread_files", what, len(report.unread_files))
        labels = ["seed", "status", "severity", "cause"]
        status = GaugeMetricFamily("bestbefore_seed_status", "Always 1.", labels=labels)
        runs = CounterMetricFamily("bestbefore_runs", "Runs.", labels=["seed", "outcome"])
        took = SummaryMetricFamily("bestbefore_run_duration_seconds", "Runs.", labels=["seed"])
        gauges = _gauges("seed", GAUGES, ["seed"])
        part_gauges = _gauges("part", PART_GAUGES, ["seed", "part"])
        for name, check in report.checks.items():
            status.add_metric([name, check.status, check.severity, check.cause or ""], 1)
            meta, record = report.facts[name].meta or Meta(), report.facts[name].record
            best_before = check.best_before and parse_iso(check.best_before)
            figures = {
                "severity": RANK[check.severity],
                "muted": int(bool(check.muted)),
                "alert_severity": 0 if check.muted else RANK[severity_for_alerts(report, name)],
                "records": check.records,
                "findings": len(check.findings or ()) if report.seeds[name].source else None,
                "held_version": check.held_version or None,
                "parts": len(check.parts) if check.parts else None,
                "stale_parts": len(check.stale_parts or ()) if check.parts else None,
                "best_before_timestamp_seconds": _seconds(best_before),
                "last_run_duration_seconds": _seconds(record and record.last.duration_ms),
            }
            _add_samples(gauges, [name], figures | _clock_figures(_SEED_KINDS, check, meta, record))
            for part, one in _sampled_parts(check).items():
                figures = _clock_figures(_PART_KINDS, one, meta, record)
                _add_samples(part_gauges, [name, part], figures)
            if record:
                for outcome in ("published", "held", "kept", "failed"):
                    runs.add_metric([name, outcome], record.totals.get(outcome, 0))
                took.add_metric([name], sum(record.totals.values()), record.total_ms / SECOND)
        families = status, *gauges.values(), *part_gauges.values(), runs, took
        yield from (family for family in families if family.samples)


def _sampled_parts(check: Check) -> dict[str, PartCheck]:
    """Return the parts that get series of their own: all, or the worst of very many."""
    parts = check.parts or {}
    if len(parts) <= _MOST_PARTS:
        return parts
    return {name: parts[name] for name in parts_worst_first(check)[:_MOST_PARTS]}


def _clock_figures(
    kinds: list[ClockKind], check: Check | PartCheck, meta: Meta, record: RunRecord | None
) -> _Figures:
    """Return when each clock started, and its budget, in seconds by the name of the gauge."""
    figures: _Figures = {}
    for kind in kinds:
        moment, length_min = kind.metrics(check, meta, record)
        figures[kind.since_metric[0]] = _seconds(moment)
        figures[kind.budget_metric[0]] = _seconds(length_min, MINUTE)
    return figures


def _gauges(of: str, helps: dict[str, str], labels: list[str]) -> _Gauges:
    """Return an empty gauge `bestbefore_OF_NAME` for each name."""
    family = partial(GaugeMetricFamily, labels=labels)
    return {name: family(f"bestbefore_{of}_{name}", text) for name, text in helps.items()}


def _add_samples(gauges: _Gauges, labels: list[str], figures: _Figures) -> None:
    """Add each figure that is known to the gauge of its name."""
    for name, figure in figures.items():
        if figure is not None:
            gauges[name].add_metric(labels, figure)


def _seconds(number: object, unit_ms: int = 1) -> float | None:
    """Return a number of that unit in seconds; None for a figure that is unknown or unset."""
    return number * unit_ms / SECOND if isinstance(number, int) else None
