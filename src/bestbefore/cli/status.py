"""`status`: the report, for a tired person."""

import sys

from bestbefore.cli.options import ALL, COMMON, Common, Selected, moment
from bestbefore.cli.output import SEVERITY_STYLE, Cell, print_json, print_table
from bestbefore.core.check import Check
from bestbefore.core.clocks import CLOCK_KINDS
from bestbefore.core.words import counted
from bestbefore.report import Report

_MARKS = {"ok": "✓", "degraded": "!", "critical": "✗"}
_COLUMN_KINDS = [kind for kind in CLOCK_KINDS if kind.column]


def status(
    *names: str,
    json: bool = False,
    at: str | None = None,
    selected: Selected = ALL,
    common: Common = COMMON,
) -> None:
    """Show how every seed stands, worst first. Exits 0 whatever it says.

    Args:
        names: Only these seeds, or patterns such as "gdelt*".
        json: Print the report as /api/health gives it.
        at: Judge as of this time instead of now.
    """
    with common.loaded() as config:
        config.log_warnings()
        report = config.report(selected.of(config, names), moment(at))
    if json:
        print_json(report.to_json())
    else:
        print_report(report)


def print_report(report: Report, *, summary: bool = True) -> None:
    """Print a row for each seed, worst first, and with `summary` the count of each severity."""
    rows = [_row(name, check) for name, check in report.worst_first()]
    if rows:
        print_table(("SEED", "STATUS", *(k.column for k in _COLUMN_KINDS), "CAUSE", "REASON"), rows)
    if summary:
        severities = [check.severity for check in report.checks.values()]
        counts = [f"{severities.count(s):,} {s}" for s in reversed(_MARKS) if s in severities]
        print(f"\n{counted(len(rows), 'seed')}: {', '.join(counts) or 'add one to the file'}")


def _row(name: str, check: Check) -> list[Cell]:
    """Return a seed's cells. Its warnings and its mute follow the reason."""
    mark = f"{_MARKS[check.severity]} " if sys.stdout.isatty() else ""
    warnings = "".join(f" Warning: {warning}" for warning in check.warnings or ())
    if muted := check.muted:
        note = f": {muted.note}" if muted.note else ""
        warnings += f" Alerts are muted until {muted.until}{note}."
    return [
        (name, "bold"),
        (mark + check.status, SEVERITY_STYLE[check.severity]),
        *(kind.cell(getattr(check, kind.age_field)) for kind in _COLUMN_KINDS),
        check.cause or "-",
        (check.reason + warnings, "" if check.cause or warnings else "dim"),
    ]
