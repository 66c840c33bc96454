"""`check` and `diff`: the gates for CI and for a rollout."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from bestbefore.cli.common import (
    ALL,
    COMMON,
    Cell,
    Common,
    Selected,
    moment,
    print_json,
    print_table,
)
from bestbefore.cli.remote import Entries, Remote, entries_of, names_to_ask
from bestbefore.config.file import read_file
from bestbefore.dates.words import counted
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.formats import parse_json
from bestbefore.runtime.logs import one_line
from bestbefore.verdict.check import SEVERITY
from bestbefore.verdict.clocks import CLOCK_KINDS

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
        run: Fetch the seeds first, and their inputs.
        strict: Exit 1 if a seed is degraded, too.
        url: Ask this running server, instead of the store.
        at: Judge as of this later time, as if no run came before it.
    """
    if url and (run or at):
        raise ConfigError("a server judges its own store, now; leave out --run and --at")
    common.start_logging()
    if url:
        report, misconfigured = Remote(url).report(names_to_ask(names, selected, common)), False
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
    fails = unread or any(strict or severity_of(one) == "critical" for one in problems.values())
    return 2 if misconfigured else int(bool(fails))


def _local_report(
    names: Sequence[str], selected: Selected, run: bool, at: str | None, common: Common
) -> tuple[dict[str, Any], bool]:
    """Return the store's compact report, and whether a run met a mistake in the configuration."""
    when, misconfigured = moment(at), False
    with common.loaded() as project:
        project.config.log_warnings()
        if not project.seeds:
            raise ConfigError(f"{common.config} has no seeds, so nothing can pass; add one")
        seeds = selected.of(project, names)
        if run:
            from bestbefore.cli.run import progress

            with progress(len(seeds)) as show:  # their inputs decide their verdicts too
                results = project.run_all(*seeds, with_inputs=True, show=show)
            misconfigured = any(result.misconfigured for result in results.values())
        report = project.status(*seeds, at=when)
    report.raise_if_blind()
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
    if any(figures) and (findings := entry.get("findings")):
        figures.append(f"findings={','.join(dict.fromkeys(str(one['kind']) for one in findings))}")
    reason = entry.get("reason") or f"records={entry.get('records')}"
    return " ".join(filter(None, figures)) or reason


def diff(before: Path, after: Path, /, *, common: Common = COMMON) -> int:
    """Show which seeds changed status, appeared or vanished. Exits 1 if any did.

    Args:
        before: A report saved from `status --json` or /api/health.
        after: A later one.
    """
    (old, old_is_compact), (new, new_is_compact) = saved_report(before), saved_report(after)
    if old_is_compact or new_is_compact:
        raise ConfigError(
            f"{before if old_is_compact else after} is a compact report, which cannot tell a"
            " healthy seed from a vanished one; save it without ?compact=1"
        )
    rows: list[list[Cell]] = []
    for name in dict.fromkeys([*old, *new]):
        was, now = (entries.get(name, {}).get("status", "-") for entries in (old, new))
        if was != now:
            change = "appeared" if name not in old else "changed" if name in new else "vanished"
            reason = str(new.get(name, {}).get("reason", ""))
            rows.append([(name, "bold"), change, was, now, reason])
    if rows:
        print_table(("SEED", "CHANGE", "BEFORE", "AFTER", "REASON"), rows)
    else:
        print(f"No change in {counted(len(new), 'seed')}.")
    return int(bool(rows))


def severity_of(entry: dict[str, Any]) -> str:
    """Return an entry's severity. A status that we do not know is critical."""
    return str(entry.get("severity") or SEVERITY.get(entry["status"], "critical"))


def saved_report(path: Path) -> tuple[Entries, bool]:
    """Return a saved report's entries, and whether it is compact; or raise ConfigError."""
    try:
        if not path.exists():
            raise FetchError("there is no such file")
        report = parse_json(read_file(path).encode())
        if (entries := entries_of(report)) is None:
            raise FetchError("it has no checks")
    except FetchError as error:
        hint = "save one with: bestbefore status --json"
        raise ConfigError(f"{path} is not a health report ({error}); {hint}") from None
    return entries, "checks" not in report
