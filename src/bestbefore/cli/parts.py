"""`status --parts`: a row for each part of the seeds, the worst first."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import UNSET

from bestbefore.cli.output import Cell, print_csv, print_table
from bestbefore.core.check import Check, Muted, PartCheck
from bestbefore.core.part_order import part_ranks, part_state
from bestbefore.core.seed import Seed
from bestbefore.core.words import counted, roughly
from bestbefore.dates.moments import iso
from bestbefore.errors import StoreError
from bestbefore.report import Report, read_data_sets
from bestbefore.stores.store import Store

_STATE_STYLE = {"stale": "yellow", "failing": "yellow", "ok": "green", "not judged": "dim"}
_TABLE_HEADINGS = ("SEED", "PART", "STATE", "NEWEST ITEM", "AGE", "BUDGET", "NOTES")
_CSV_HEADINGS = (
    *("seed", "part", "state", "newest_item", "age_min", "budget_min", "error"),
    *("muted_until", "mute_note", "title", "publisher"),
)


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
