"""`status`: the report, for a tired person."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import UNSET

from bestbefore.cli.common import (
    ALL,
    COMMON,
    SEVERITY_STYLE,
    Cell,
    Common,
    Selected,
    moment,
    print_csv,
    print_json,
    print_table,
)
from bestbefore.dates.moments import iso
from bestbefore.dates.words import counted, roughly
from bestbefore.errors import ConfigError, StoreError
from bestbefore.model.seed import Seed
from bestbefore.monitor.report import Report, read_data_sets
from bestbefore.store.store import Store
from bestbefore.verdict.check import Check, Muted, PartCheck, part_ranks, part_state
from bestbefore.verdict.clocks import CLOCK_KINDS

_MARKS = {"ok": "✓", "degraded": "!", "critical": "✗"}
_COLUMN_KINDS = [kind for kind in CLOCK_KINDS if kind.column]
_STATE_STYLE = {"stale": "yellow", "failing": "yellow", "ok": "green", "not judged": "dim"}
_TABLE_HEADINGS = ("SEED", "PART", "STATE", "NEWEST ITEM", "AGE", "BUDGET", "NOTES")
_CSV_HEADINGS = (
    *("seed", "part", "state", "newest_item", "age_min", "budget_min", "error"),
    *("muted_until", "mute_note", "title", "publisher"),
)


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
    with common.loaded() as project:
        project.config.log_warnings()
        seeds = selected.of(project, names)
        report = project.status(*seeds, at=moment(at))
        if parts:
            print_parts(report, project.config.named(seeds), project.store, csv=csv)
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


class _Row(NamedTuple):
    rank: tuple[int, float]
    seed: str
    name: str
    state: str
    part: PartCheck
    muted: Muted | None
    title: str | None
    publisher: str | None


def print_parts(report: Report, seeds: Sequence[Seed], store: Store, *, csv: bool) -> None:
    """Print the parts of these seeds. Raises StoreError rather than leave a seed's out."""
    rows = [row for seed in seeds for row in _rows(seed, report.checks[seed.name], store)]
    rows.sort(key=lambda row: (row.rank, row.seed, row.name))
    if csv:
        print_csv(_CSV_HEADINGS, map(_csv_cells, rows))
    elif rows:
        print_table(_TABLE_HEADINGS, [_table_cells(row) for row in rows])
        states = Counter(row.state for row in rows)
        counts = [f"{states[state]:,} {state}" for state in _STATE_STYLE if states[state]]
        print(f"\n{counted(len(rows), 'part')}: {', '.join(counts)}")
    else:
        print("These seeds have no parts, or none has been published yet.")


def _rows(seed: Seed, check: Check, store: Store) -> list[_Row]:
    if check.status == "REDIS_PARTIAL":
        raise StoreError(f"the parts of {seed.name} are not known. {check.reason}")
    if not check.parts:
        return []
    stale, data_sets = set(check.stale_parts or ()), read_data_sets(seed, store)
    rows = []
    for name, rank in part_ranks(check).items():
        part, about = check.parts[name], data_sets.get(name, {})
        state, muted = part_state(part, name in stale), part.muted or check.muted or None
        title, publisher = about.get("title"), about.get("publisher")
        rows.append(_Row(rank, seed.name, name, state, part, muted, title, publisher))
    return rows


def _csv_cells(row: _Row) -> list[object]:
    part = row.part
    return [
        row.seed,
        row.name,
        row.state,
        iso(part.newest_item_at) if part.newest_item_at else None,
        part.content_age_min,
        None if part.max_content_age_min is UNSET else part.max_content_age_min,
        part.error or None,
        row.muted.until if row.muted else None,
        row.muted.note if row.muted else None,
        row.title,
        row.publisher,
    ]


def _table_cells(row: _Row) -> list[Cell]:
    part = row.part
    notes = [row.title, row.publisher and f"({row.publisher})"]
    if part.error:
        notes.append(f"Error: {part.error}")
    if row.muted:
        note = f": {row.muted.note}" if row.muted.note else ""
        notes.append(f"Muted until {row.muted.until}{note}.")
    return [
        row.seed,
        (row.name, "bold"),
        (row.state, _STATE_STYLE[row.state]),
        iso(part.newest_item_at) if part.newest_item_at else "undated",
        "-" if part.content_age_min is None else roughly(part.content_age_min),
        "-" if part.max_content_age_min is UNSET else roughly(part.max_content_age_min),
        " ".join(filter(None, notes)),
    ]
