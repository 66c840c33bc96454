"""`check`: the gate for CI."""

from collections import defaultdict
from typing import Any

from bestbefore.cli.options import COMMON, Common, moment
from bestbefore.cli.reports import Entries, entries_of, served_report, severity_of
from bestbefore.errors import ConfigError, StoreError
from bestbefore.runtime.logs import one_line

_HEADINGS = {
    "STALE_SEED": "Seed freshness alert: {} seed(s) exceeded maxStaleMin.",
    "SEED_ERROR": "Seed error alert: {} seed(s) reported an error.",
    "EMPTY": "Seed data alert: {} seed(s) have no data.",
    "EMPTY_DATA": "Seed data alert: {} seed(s) have no records.",
    "REDIS_PARTIAL": "Store warning: {} seed(s) could not be read.",
    "COVERAGE_PARTIAL": "Coverage warning: {} seed(s) are incomplete.",
    "STALE_CONTENT": "Content freshness warning: {} seed(s) have stale content.",
}


def check(
    *,
    run: bool = False,
    strict: bool = False,
    url: str | None = None,
    at: str | None = None,
    common: Common = COMMON,
) -> int:
    """Exit 1 if a seed is critical. Stale content is listed, and fails only with --strict.

    Args:
        run: Fetch every seed first.
        strict: Exit 1 if a seed is degraded, too.
        url: Ask this running server, instead of the store.
        at: Judge as of this time instead of now.
    """
    if url and (run or at):
        raise ConfigError("a server judges its own store, now; leave out --run and --at")
    common.start_logging()
    report, misconfigured = (served_report(url), False) if url else _judged(run, at, common)
    entries = entries_of(report) or {}
    problems = {name: entry for name, entry in entries.items() if severity_of(entry) != "ok"}
    _print(problems)
    if not problems:
        print(
            f"Seed freshness OK: {report.get('summary', {}).get('total', 'all')} seed(s) checked."
        )
    if misconfigured:
        return 2
    return int(any(strict or severity_of(entry) == "critical" for entry in problems.values()))


def _judged(run: bool, at: str | None, common: Common) -> tuple[dict[str, Any], bool]:
    """The report, and whether a run met a mistake in the configuration."""
    when, misconfigured = moment(at), False
    with common.loaded() as config:
        if not config.seeds:
            raise ConfigError(f"{config.path} has no seeds, so nothing can pass; add one")
        if run:
            from bestbefore.cli.run import run_all

            results = run_all(config.seeds, config)
            misconfigured = any(result.misconfigured for result in results.values())
        report = config.report(at=when)
    if report.blind:
        raise StoreError(f"no seed could be assessed. {report.worst_first()[0][1].reason}")
    return report.to_dict(compact=True), misconfigured


def _print(problems: Entries) -> None:
    lines: dict[str, list[str]] = defaultdict(list)
    for name, entry in problems.items():
        lines[entry["status"]].append(one_line(f"- {name}: {_figures(entry)}"))
    for status in dict.fromkeys([*_HEADINGS, *lines]):
        if found := lines.get(status):
            heading = _HEADINGS.get(status, "Seed alert: {} seed(s) have the status {}.")
            print(one_line(heading.format(len(found), status)), *found, sep="\n")


def _figures(entry: dict[str, Any]) -> str:
    """The clock that fired and its budget, never one that is fine."""

    def against(age: str, budget: str, label: str = "age") -> str:
        shown = "unknown" if entry.get(age) is None else f"{entry[age]}m"
        return f"{label}={shown} max={entry.get(budget)}m"

    def spent(age: str, budget: str) -> bool:
        return budget in entry and (entry.get(age) is None or entry[age] > entry[budget])

    if entry["status"] == "STALE_SEED":
        return against("seedAgeMin", "maxStaleMin")
    figures = []
    if entry["status"] == "STALE_CONTENT":
        if spent("contentAgeMin", "maxContentAgeMin"):
            figures.append(against("contentAgeMin", "maxContentAgeMin"))
        if spent("silenceMin", "maxSilenceMin"):
            figures.append(against("silenceMin", "maxSilenceMin", "silence"))
        if entry.get("staleParts"):
            figures.append(f"parts={','.join(entry['staleParts'])}")
    return " ".join(figures) or entry.get("reason") or f"records={entry.get('records')}"
