"""Rebuilding a damaged SQLite file from the rows that can still be read."""

import shutil
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any

from bestbefore.runtime.logs import log
from bestbefore.runtime.retry import Transient
from bestbefore.store.keys import HOLDS_KEY, LOCK_PREFIX, MUTES_KEY

LOST = b"\0lost to damage"
"""Stands in for a value that was lost, so that it is not taken for absent."""

_SELDOM_WRITTEN = (HOLDS_KEY, MUTES_KEY)  # a mark would draw a warning from every read for months
_PAST_ALL_ROWIDS = 2**62
_MOST_MISSES = 2000  # numbers tried to get past damage: several times the rows of a page

_Place = tuple[Any, ...]


def error_code(error: BaseException) -> int:
    """Return SQLite's primary result code; 0 for an error that is not SQLite's."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_damage(error: BaseException) -> bool:
    """Return whether SQLite found a page that makes no sense."""
    return error_code(error) == sqlite3.SQLITE_CORRUPT


def mend(path: str, schema: Sequence[str], seconds: float) -> None:
    """Replace the file's content with its readable rows, in one transaction.

    SQLite's backup does the replacing, as it alone never follows a pointer in the damaged pages.
    It holds the write lock from its first step, so the rows are gathered after that step: no
    other process's write can fall in between. The file stays the same one for all who have it open.
    """
    lost: list[str] | None = None

    def after_step(status: int, remaining: int, total: int) -> None:
        nonlocal lost
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise Transient("the file is damaged, and too busy to be mended")
        if lost is None:
            lost = _copy_readable_rows(damaged, fresh)
            if lost:
                _set_aside(damaged, path)

    with (
        closing(sqlite3.connect(path, timeout=seconds)) as target,
        closing(sqlite3.connect(path, timeout=seconds)) as damaged,
        closing(sqlite3.connect("")) as fresh,  # a temporary file
    ):
        damaged.text_factory = lambda text: text.decode(errors="replace")
        fresh.execute(f"PRAGMA page_size = {damaged.execute('PRAGMA page_size').fetchone()[0]}")
        for statement in schema:
            fresh.execute(statement)
        fresh.backup(target, pages=1, progress=after_step)
    where = f"see {path}.damaged for what was lost: {', '.join(lost or ())}"
    losses = where if lost else "nothing was lost"
    log.warning("%s was damaged, and is rebuilt from its readable rows; %s", path, losses)


def _set_aside(damaged: sqlite3.Connection, path: str) -> None:
    """Keep the pages as they were, since a recovery tool may get more out of them."""
    aside = Path(f"{path}.damaged")
    aside.write_bytes(b"")
    shutil.copymode(path, aside)
    with closing(sqlite3.connect(aside)) as copy:
        damaged.backup(copy)


def _copy_readable_rows(damaged: sqlite3.Connection, fresh: sqlite3.Connection) -> list[str]:
    """Copy all tables, and return the names of what was lost."""
    (format,) = damaged.execute("PRAGMA user_version").fetchone()
    fresh.execute(f"PRAGMA user_version = {format}")
    with fresh:
        lost = _copy_keys(damaged, fresh)
        lost += _copy_versions(damaged, fresh) if format > 1 else []
        if not _copy_entries(damaged, fresh):
            lost.append("some history")
    return lost


def _copy_keys(damaged: sqlite3.Connection, fresh: sqlite3.Connection) -> list[str]:
    """Return the lost keys. The index and the table each name rows that the other cannot."""
    indexed, is_index_whole = _positions(damaged, "keys", "key, rowid", [("", 0), (b"", 0)])
    names = {rowid: key for key, rowid in indexed}
    starts = [(rowid,) for rowid in (0, _PAST_ALL_ROWIDS, *names)]
    rowids, is_table_whole = _positions(damaged, "keys", "rowid", starts)
    lost = [] if is_index_whole or is_table_whole else ["keys whose names cannot be read"]
    for rowid in sorted(names.keys() | {rowid for (rowid,) in rowids}):
        row = _row(damaged, "SELECT * FROM keys WHERE rowid = ?", (rowid,))
        if row:
            fresh.execute("INSERT OR IGNORE INTO keys VALUES (?, ?, ?)", row)
            continue
        named = _row(damaged, "SELECT key FROM keys WHERE rowid = ?", (rowid,))
        key = str(named[0] if named else names.get(rowid, ""))
        lost.append(key or "a key whose name cannot be read")
        if key and not key.startswith(LOCK_PREFIX) and key not in _SELDOM_WRITTEN:
            fresh.execute("INSERT OR IGNORE INTO keys VALUES (?, NULL, ?)", (key, LOST))
    return lost


def _copy_versions(damaged: sqlite3.Connection, fresh: sqlite3.Connection) -> list[str]:
    """Return the lost versions. Each keeps what is known of it, so that reading it says so."""
    indexed, _ = _positions(damaged, "versions", "seed, number", [("", 0), (b"", 0)])
    query = "SELECT rowid FROM versions WHERE seed = ? AND number = ?"
    names = {found[0]: name for name in indexed if (found := _row(damaged, query, name))}
    starts = [(rowid,) for rowid in (-_PAST_ALL_ROWIDS, 0, _PAST_ALL_ROWIDS, *names)]
    rowids, _ = _positions(damaged, "versions", "rowid", starts)
    columns = [column[1] for column in fresh.execute("PRAGMA table_info(versions)")]
    lost = []
    for rowid in sorted(names.keys() | {rowid for (rowid,) in rowids}):
        query = "SELECT {} FROM versions WHERE rowid = ?"
        row = _row(damaged, query.format("*"), (rowid,))
        if not row:
            row = _row(damaged, query.format(", ".join(columns[:-1])), (rowid,)) or names.get(rowid)
            lost.append(f"version {row[1]} of {row[0]}" if row else "a version")
        if row:
            into = f"versions ({', '.join(columns[: len(row)])})"
            fresh.execute(f"INSERT OR IGNORE INTO {into} VALUES ({', '.join('?' * len(row))})", row)
    return lost


def _copy_entries(damaged: sqlite3.Connection, fresh: sqlite3.Connection) -> bool:
    """Return whether all entries were copied."""
    starts: list[_Place] = [("", 0), (b"", 0)]  # any blob sorts after any text
    for (key,) in fresh.execute("SELECT key FROM keys WHERE key GLOB 'bestbefore:run:*'"):
        for kind in ("runs", "advances", "changes"):  # to reach lists between two damaged pages
            starts.append((key.replace(":run:", f":{kind}:", 1), 0))
    positions, is_whole = _positions(damaged, "entries", "key, position", starts)
    for position in positions:
        # A row that divides two pages is reached through either of them.
        rows = (_nearest(damaged, "entries", "key, position", position, s, "*") for s in (1, -1))
        if row := next(filter(None, rows), None):
            fresh.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", row)
        else:
            is_whole = False
    return is_whole


def _positions(
    db: sqlite3.Connection, table: str, columns: str, starts: Iterable[_Place]
) -> tuple[set[_Place], bool]:
    """Return the `columns` of the rows that can be reached, and whether no damage was met.

    It walks both ways from each start, a row at a time. The last column is a number.
    """
    found: dict[int, set[_Place]] = {1: set(), -1: set()}  # by direction
    is_whole = True
    for start, step in product(starts, found):
        at, misses_left = start, 0
        while isinstance(at[-1], int):
            at = (*at[:-1], at[-1] + step)
            row = _nearest(db, table, columns, at, step, columns)
            if row is None:
                is_whole, misses_left = False, misses_left - 1
                if misses_left < 0:
                    break
            elif row and row not in found[step]:
                found[step].add(row)
                at, misses_left = row, _MOST_MISSES
            else:
                break
    return found[1] | found[-1], is_whole


def _nearest(
    db: sqlite3.Connection, table: str, columns: str, at: _Place, step: int, wanted: str
) -> _Place | None:
    """Return what is `wanted` of the first row from `at` on, in the direction of `step`."""
    reaches, order = (">=", "ASC") if step > 0 else ("<=", "DESC")
    query = (
        f"SELECT {wanted} FROM {table} WHERE ({columns}) {reaches} ({', '.join('?' * len(at))})"
        f" ORDER BY {columns.replace(',', f' {order},')} {order} LIMIT 1"
    )
    return _row(db, query, at)


def _row(db: sqlite3.Connection, query: str, arguments: _Place) -> _Place | None:
    """Return the query's one row; () if it has none, and None if damage is in the way."""
    try:
        return tuple(db.execute(query, arguments).fetchone() or ())
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            return None
        raise
