"""`status`: the report, for a tired person."""

import sys

from bestbefore.cli.options import ALL, COMMON, Common, Selected, moment, refuse_the_past
from bestbefore.cli.output import SEVERITY_STYLE, Cell, print_json, print_table
from bestbefore.cli.parts import print_parts
from bestbefore.core.check import Check
from bestbefore.core.clocks import CLOCK_KINDS
from bestbefore.core.words import counted
from bestbefore.errors import ConfigError
from bestbefore.report import Report

_MARKS = {"ok": "✓", "degraded": "!", "critical": "✗"}
_COLUMN_KINDS = [kind for kind in CLOCK_KINDS if kind.column]


def status(
    *names: str,
    json: bool = False,
    parts: bool = False,
    csv: bool = False,
    at: str | None = None,
    selected: Selected = ALL,
    common: Common = COMMON,
) -> None:
    """Show how every seed stands, worst first. Exits 0 whatever it says.

    Args:
        names: Only these seeds, or patterns such as "gdelt*".
        json: Print the report as /api/health gives it.
        parts: List the parts of the seeds instead, worst first.
        csv: Print the list of --parts as CSV.
        at: Judge as of this later time, as if no run came before it.
    """
    if csv and not parts:
        raise ConfigError("--csv is for the list of parts; add --parts")
    if json and parts:
        raise ConfigError("--json has the parts already; give either it or --parts")
    with common.loaded() as config:
        config.log_warnings()
        seeds = selected.of(config, names)
        report = config.report(seeds, moment(at))
        if at:
            refuse_the_past(report)
        if parts:
            print_parts(report, seeds or config.seeds, config.store, csv=csv)
            return
    if json:
        print_json(report.to_json())
    else:
        print_report(report)


def print_report(report: Report, *, summary: bool = True) -> None:
    """Print a row for each seed, worst first, and with `summary` the count of each severity."""
    is_marked = sys.stdout.isatty()
    rows = [_row(name, check, is_marked) for name, check in report.worst_first()]
    if rows:
        print_table(("SEED", "STATUS", *(k.column for k in _COLUMN_KINDS), "CAUSE", "REASON"), rows)
    if summary:
        severities = [check.severity for check in report.checks.values()]
        counts = [f"{severities.count(s):,} {s}" for s in reversed(_MARKS) if s in severities]
        print(f"\n{counted(len(rows), 'seed')}: {', '.join(counts) or 'add one to the file'}")


def _row(name: str, check: Check, is_marked: bool) -> list[Cell]:
    """Return a seed's cells. Its warnings and its mute follow the reason."""
    mark = f"{_MARKS[check.severity]} " if is_marked else ""
    warnings = " Warning: ".join(["", *check.warnings]) if check.warnings else ""
    if muted := check.muted:
        note = f": {muted.note}" if muted.note else ""
        warnings += f" Alerts are muted until {muted.until}{note}."
    if check.muted_parts:
        warnings += f" Alerts are muted for {counted(len(check.muted_parts), 'part')}."
    return [
        (name, "bold"),
        (mark + check.status, SEVERITY_STYLE[check.severity]),
        *[
            kind.cell(getattr(check, kind.age_field))
            if check.records or not kind.of_content
            else "-"
            for kind in _COLUMN_KINDS
        ],
        check.cause or "-",
        (check.reason + warnings, "" if check.cause or warnings else "dim"),
    ]
