"""`/metrics`. Moments and budgets, not ages: a rule works those out at any time."""

from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, SummaryMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.core.check import RANK, Check
from bestbefore.core.verdict import Facts
from bestbefore.dates.moments import SECOND, parse_iso
from bestbefore.errors import StoreError
from bestbefore.report import Report
from bestbefore.runtime.logs import log
from bestbefore.web.site import NO_STORE, site_of

GAUGES = {
    "severity": "0 is ok, 1 degraded and 2 critical.",
    "records": "The records being served.",
    "published_timestamp_seconds": "The last publish.",
    "newest_item_timestamp_seconds": "The newest item's own date.",
    "advanced_timestamp_seconds": "When the content last advanced.",
    "best_before_timestamp_seconds": "When the first budget runs out.",
    "max_stale_seconds": "The run budget.",
    "max_content_age_seconds": "The content budget.",
    "max_silence_seconds": "The silence budget.",
    "last_run_duration_seconds": "How long the last run took.",
}
_PART_GAUGES = {
    "newest_item_timestamp_seconds": "The date of a part's newest item.",
    "max_content_age_seconds": "A part's budget.",
}


def metrics(request: Request) -> Response:
    try:
        report = site_of(request).report()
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
        labels = ["seed", "status", "severity", "cause"]
        status = GaugeMetricFamily("bestbefore_seed_status", "Always 1.", labels=labels)
        runs = CounterMetricFamily("bestbefore_runs", "Runs.", labels=["seed", "outcome"])
        took = SummaryMetricFamily("bestbefore_run_duration_seconds", "Runs.", labels=["seed"])
        gauges = _gauges("seed", GAUGES, ["seed"])
        part_gauges = _gauges("part", _PART_GAUGES, ["seed", "part"])
        for name, check in report.checks.items():
            status.add_metric([name, check.status, check.severity, check.cause or ""], 1)
            _fill(gauges, [name], _figures(check, report.facts[name]))
            for part, one in (check.parts or {}).items():
                figures = _of_ms(one.newest_item_at), _of_minutes(one.max_content_age_min)
                _fill(part_gauges, [name, part], figures)
            if record := report.facts[name].record:
                for outcome in ("published", "kept", "failed"):
                    runs.add_metric([name, outcome], record.totals.get(outcome, 0))
                took.add_metric([name], sum(record.totals.values()), record.total_ms / SECOND)
        yield from (
            family for family in (status, *gauges, *part_gauges, runs, took) if family.samples
        )


def _figures(check: Check, facts: Facts) -> tuple[float | None, ...]:
    """In the order of `GAUGES`."""
    meta, last = facts.meta, facts.record.last if facts.record else None
    return (
        RANK[check.severity],
        check.records,
        _of_ms(meta and meta.fetched_at),
        _of_ms(check.newest_item_at),
        _of_ms((meta and meta.advanced_at) or (last and last.advanced_at)),
        _of_ms(check.best_before and parse_iso(check.best_before)),
        _of_minutes(check.max_stale_min),
        _of_minutes(check.max_content_age_min),
        _of_minutes(check.max_silence_min),
        _of_ms(last and last.duration_ms),
    )


def _gauges(of: str, helps: dict[str, str], labels: list[str]) -> list[GaugeMetricFamily]:
    return [GaugeMetricFamily(f"bestbefore_{of}_{n}", h, labels=labels) for n, h in helps.items()]


def _fill(
    gauges: list[GaugeMetricFamily], labels: list[str], figures: tuple[float | None, ...]
) -> None:
    for gauge, figure in zip(gauges, figures, strict=True):
        if figure is not None:
            gauge.add_metric(labels, figure)


def _of_ms(ms: object) -> float | None:
    return ms / SECOND if isinstance(ms, int) else None


def _of_minutes(minutes: object) -> float | None:
    return minutes * 60 if isinstance(minutes, int) else None
