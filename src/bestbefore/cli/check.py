"""`check`: the gate for CI."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec

from bestbefore.cli.options import (
    ALL,
    COMMON,
    Common,
    Selected,
    is_pattern,
    moment,
    refuse_the_past,
)
from bestbefore.cli.output import print_json
from bestbefore.cli.reports import Entries, entries_of, served_report, severity_of
from bestbefore.core.check import SEVERITY
from bestbefore.core.clocks import CLOCK_KINDS
from bestbefore.core.seed import Seed
from bestbefore.errors import ConfigError, StoreError
from bestbefore.loading import Config, load_config
from bestbefore.runtime.logs import one_line

_ESCALATED = "escalated"  # stands for the status of a seed that only `escalate` makes critical
_HEADINGS = {
    "STALE_SEED": "Seed freshness alert: {} seed(s) exceeded maxStaleMin.",
    "SEED_ERROR": "Seed error alert: {} seed(s) reported an error.",
    "EMPTY": "Seed data alert: {} seed(s) have no data.",
    "EMPTY_DATA": "Seed data alert: {} seed(s) have no records.",
    _ESCALATED: "Content freshness alert: {} seed(s) have stale content that has escalated.",
    "REDIS_PARTIAL": "Store warning: {} seed(s) could not be read.",
    "COVERAGE_PARTIAL": "Coverage warning: {} seed(s) are incomplete.",
    "STALE_CONTENT": "Content freshness warning: {} seed(s) have stale content.",
}


def check(
    *names: str,
    json: bool = False,
    run: bool = False,
    strict: bool = False,
    url: str | None = None,
    at: str | None = None,
    selected: Selected = ALL,
    common: Common = COMMON,
) -> int:
    """Exit 1 if a seed is critical. Stale content is listed, and fails with --strict or `escalate`.

    Args:
        names: Only these seeds, or patterns such as "gdelt*".
        json: Print the compact report, as /api/health gives it.
        run: Fetch every seed first.
        strict: Exit 1 if a seed is degraded, too.
        url: Ask this running server, instead of the store.
        at: Judge as of this later time, as if no run came before it.
    """
    if url and (run or at):
        raise ConfigError("a server judges its own store, now; leave out --run and --at")
    common.start_logging()
    if url:
        report, misconfigured = served_report(url, _names_to_ask(names, selected, common)), False
    else:
        report, misconfigured = _local_report(names, selected, run, at, common)
    entries = entries_of(report) or {}
    problems = {name: entry for name, entry in entries.items() if severity_of(entry) != "ok"}
    unread = [one_line(str(file)) for file in report.get("unreadFiles") or ()]
    if json:
        print_json(msgspec.json.encode(report))
    elif problems or unread:
        for file in unread:
            print(f"Configuration alert: {file} has a mistake, so its seeds are not watched.")
        _print_problems(problems)
    else:
        total = report.get("summary", {}).get("total", "all")
        print(f"Seed freshness OK: {total} seed(s) checked.")
    if misconfigured:
        return 2
    return int(
        bool(unread)
        or any(strict or severity_of(entry) == "critical" for entry in problems.values())
    )


def _names_to_ask(names: Sequence[str], selected: Selected, common: Common) -> Sequence[str]:
    """Return the names to ask a server for. Patterns, tags and owners are looked up in the file."""
    if not (selected or any(map(is_pattern, names))):
        return names
    return [seed.name for seed in selected.of(load_config(common.config), names)]


def _local_report(
    names: Sequence[str], selected: Selected, run: bool, at: str | None, common: Common
) -> tuple[dict[str, Any], bool]:
    """Return the store's compact report, and whether a run met a mistake in the configuration."""
    when, misconfigured = moment(at), False
    with common.loaded() as config:
        config.log_warnings()
        if not config.seeds:
            raise ConfigError(f"{config.path} has no seeds, so nothing can pass; add one")
        seeds = selected.of(config, names)
        if run:
            from bestbefore.cli.run import run_all

            results = run_all(_with_inputs(seeds, config), config)
            misconfigured = any(result.misconfigured for result in results.values())
        report = config.report(seeds, when)
    if at:
        refuse_the_past(report)
    if report.blind:
        raise StoreError(f"no seed could be assessed. {report.worst_first()[0][1].reason}")
    return report.to_dict(compact=True), misconfigured


def _print_problems(problems: Entries) -> None:
    """Print a heading for each status, the worst first, and under it a line for each seed."""
    lines: dict[str, list[str]] = defaultdict(list)
    for name, entry in problems.items():
        status = entry["status"]
        if severity_of(entry) == "critical" and SEVERITY.get(status) == "degraded":
            status = _ESCALATED
        lines[status].append(one_line(f"- {name}: {_figures(entry)}"))
    for status in dict.fromkeys([*_HEADINGS, *lines]):
        if found := lines.get(status):
            heading = _HEADINGS.get(status, "Seed alert: {} seed(s) have the status {}.")
            print(one_line(heading.format(len(found), status)), *found, sep="\n")


def _figures(entry: dict[str, Any]) -> str:
    """Return the age and budget of each clock that gave the entry its status; else its reason."""
    figures = [kind.gate_figures(entry) for kind in CLOCK_KINDS if kind.status == entry["status"]]
    if entry.get("cause") == "upstream":
        figures.append(f"inputs={','.join(entry.get('staleInputs', ()))}")
    return (
        " ".join(filter(None, figures)) or entry.get("reason") or f"records={entry.get('records')}"
    )


def _with_inputs(seeds: Sequence[Seed], config: Config) -> list[Seed]:
    """Return these seeds and all that they depend on, since those decide their verdict too."""
    found = {seed.name: seed for seed in seeds}
    waiting = list(seeds)
    for seed in waiting:  # the list grows as it is read
        for name in seed.depends_on:
            if name not in found:
                waiting.append(found.setdefault(name, config.by_name[name]))
    return list(found.values())
