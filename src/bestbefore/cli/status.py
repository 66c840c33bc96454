"""`status`: the report, for a tired person."""

import sys

from msgspec import UNSET

from bestbefore.cli.options import COMMON, Common, moment
from bestbefore.cli.output import SEVERITY_STYLE, Cell, print_json, print_table
from bestbefore.core.check import Check
from bestbefore.core.words import ago, counted, roughly
from bestbefore.report import Report

_MARKS = {"ok": "✓", "degraded": "!", "critical": "✗"}


def status(*names: str, json: bool = False, at: str | None = None, common: Common = COMMON) -> None:
    """Show how every seed stands, worst first. Exits 0 whatever it says.

    Args:
        names: Only these seeds.
        json: Print the report as /api/health gives it.
        at: Judge as of this time instead of now.
    """
    with common.loaded() as config:
        report = config.report(config.named(names), moment(at))
    if json:
        print_json(report.to_json())
    else:
        print_report(report)


def print_report(report: Report, *, summary: bool = True) -> None:
    rows = [_row(name, check) for name, check in report.worst_first()]
    if rows:
        print_table(("SEED", "STATUS", "PUBLISHED", "NEWEST ITEM", "CAUSE", "REASON"), rows)
    if summary:
        severities = [check.severity for check in report.checks.values()]
        counts = [f"{severities.count(s):,} {s}" for s in reversed(_MARKS) if s in severities]
        print(f"\n{counted(len(rows), 'seed')}: {', '.join(counts) or 'add one to the file'}")


def _row(name: str, check: Check) -> list[Cell]:
    mark = f"{_MARKS[check.severity]} " if sys.stdout.isatty() else ""
    newest = check.content_age_min
    warnings = "".join(f" Warning: {warning}" for warning in check.warnings or ())
    if muted := check.muted:
        warnings += (
            f" Alerts are muted until {muted.until}{': ' if muted.note else ''}{muted.note}."
        )
    return [
        (name, "bold"),
        (mark + check.status, SEVERITY_STYLE[check.severity]),
        "-" if check.seed_age_min is None else ago(check.seed_age_min),
        "-" if newest is UNSET else "undated" if newest is None else f"{roughly(newest)} old",
        check.cause or "-",
        (check.reason + warnings, "" if check.cause or warnings else "dim"),
    ]
