"""`versions` and `changes`: what is kept of a seed, and how two versions differ."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, get_args

import msgspec
from cyclopts import Parameter

from bestbefore.cli.common import COMMON, Cell, Common, print_json, print_table, say
from bestbefore.dates.moments import iso
from bestbefore.dates.words import listed
from bestbefore.engine.changes import (
    ChangedRow,
    Changes,
    ListedVersion,
    RowChange,
    cell_text,
    where_they_differ,
)
from bestbefore.errors import ConfigError
from bestbefore.runtime.logs import one_line

_ROWS_SHOWN = 20  # of each kind of change
_CHARS_SHOWN = 80  # of a value
_STATE_STYLE = {
    "served": "green",
    "earlier": "",
    "held": "yellow",
    "rejected": "red",
    "withdrawn": "red",
}
_CHANGE_STYLE = {"added": "green", "removed": "red", "revised": "yellow"}


def versions(name: str, /, *, json: bool = False, common: Common = COMMON) -> None:
    """List the versions that are kept of a seed, oldest first.

    Args:
        name: A seed.
        json: Print JSON.
    """
    with common.loaded_without_broken_files() as project:
        kept = project.versions(name)
    if json:
        print_json(msgspec.json.encode(kept))
    elif kept:
        headings = "VERSION", "FIRST SEEN", "STATE", "RECORDS", "NEWEST ITEM", "CHANGES"
        print_table(headings, list(map(_version_cells, kept)))
    else:
        say(f"No version of {name} is kept.")


def _version_cells(one: ListedVersion) -> list[Cell]:
    remarks = [*one.remarks, *(finding["message"] for finding in one.findings)]
    return [
        (str(one.version), "bold"),
        f"{one.seen_at[:19]}Z",
        (one.state, _STATE_STYLE[one.state]),
        "" if one.records is None else f"{one.records:,}",
        iso(one.newest_item_at) if one.newest_item_at else "",
        "; ".join(remarks),
    ]


def changes(
    name: str,
    /,
    *,
    start: Annotated[str | None, Parameter(name="--from")] = None,
    end: Annotated[str | None, Parameter(name="--to")] = None,
    json: bool = False,
    csv: bool = False,
    common: Common = COMMON,
) -> None:
    """Show the rows that were added, removed and revised from one version to another.

    Args:
        name: A seed, or SEED/PART.
        start: A version or a time. Default: the one that was served when --to came.
        end: A version or a time. Default: the last version.
        json: Print JSON, with every row.
        csv: Print every row as CSV.
    """
    if json and csv:
        raise ConfigError("give --json or --csv, not both")
    with common.loaded_without_broken_files() as project:
        found = project.changes(name, start, end)
    if json:
        sys.stdout.buffer.writelines(found.json_pieces())
        sys.stdout.buffer.write(b"\n")
    elif csv:
        sys.stdout.writelines(found.csv_pieces())
    else:
        _print_for_people(name, found)


def _print_for_people(name: str, found: Changes) -> None:
    if found.start == found.end:
        say(f"{name} has no version before {found.end} to compare it with.")
        return
    say(f"{name}, from version {found.start} to {found.end}: {found.text}.", "bold")
    for verb, names in (("added", found.columns_added), ("removed", found.columns_removed)):
        if names:
            say(one_line(f"Columns {verb}: {', '.join(names)}", 1000))
    if shown := list(_first_of_each_kind(found)):
        headings = "CHANGE", *(["PART"] if found.is_in_parts else []), "ROW"
        print_table(headings, [_row_cells(row, found) for row in shown])
    if len(shown) < (total := found.added + found.removed + found.revised):
        say(f"That is {len(shown):,} of {total:,} rows; --csv and --json give them all.")
    if found.added and found.removed:
        known_by = f"by {listed(found.key)}" if found.key else "only as a whole"
        say(one_line(f"Rows were matched {known_by}; `row_key` can name other columns.", 1000))
    elif not (total or found.columns_added or found.columns_removed):
        say("What differs is how they are written, or lies outside the rows.")


def _first_of_each_kind(found: Changes) -> Iterator[ChangedRow]:
    for change in get_args(RowChange):
        yield from islice(found.rows(change), _ROWS_SHOWN)


def _row_cells(row: ChangedRow, found: Changes) -> list[Cell]:
    values, old = row.new or row.old or {}, row.old or {}
    if row.change == "revised":
        key = ", ".join(_shown(values[name]) for name in found.key or () if name in values)
        cells = "; ".join(f"{n} = {_revision(old.get(n), values.get(n))}" for n in row.columns)
        text = f"{key}: {cells}" if key else cells
    else:
        text = ", ".join(f"{n} = {_shown(v)}" for n, v in values.items() if v not in (None, ""))
    return [
        (row.change, _CHANGE_STYLE[row.change]),
        *([row.part] if found.is_in_parts else []),
        text,
    ]


def _revision(old: Any, new: Any) -> str:
    return " → ".join(map(_shown, where_they_differ(old, new, _CHARS_SHOWN)))


def _shown(value: Any) -> str:
    return "(blank)" if value in (None, "") else one_line(cell_text(value), _CHARS_SHOWN)
