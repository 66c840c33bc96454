"""The default store: one SQLite file, which any number of processes may share."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import astuple

from bestbefore.errors import ReadOnlyStore, StoreError, StoreFull
from bestbefore.runtime.logs import log
from bestbefore.runtime.payload import MIB
from bestbefore.runtime.retry import Transient
from bestbefore.store.keys import LOCK_PREFIX, MIGRATION_LOCK, VERSIONS_PREFIX, WRONG_CLOCK_MS
from bestbefore.store.protocol import (
    EDGE_BYTES,
    FORMAT,
    HURRIED_SECONDS,
    LARGE_BYTES,
    OLDER_FORMATS,
    Append,
    Drop,
    DropVersion,
    ExpireWith,
    Keep,
    Large,
    Lease,
    Listed,
    Move,
    OlderFormat,
    Peeked,
    Put,
    PutVersion,
    SetFormat,
    Size,
    Splice,
    Unreadable,
    Value,
    VersionRows,
    Write,
    newer_format,
)
from bestbefore.store.sqlite_mending import LOST, error_code, is_damage, mend
from bestbefore.verdict.records import Version

T = TypeVar("T")

MEMORY = ":memory:"

_APPLICATION_ID = int.from_bytes(b"bb4!")
# `seed` is the seed's own key. Versions that expire have a row in `keys`, which says when.
_VERSIONS_TABLE = """CREATE TABLE IF NOT EXISTS versions (
    seed TEXT, number INTEGER, seen_at INTEGER, state TEXT, parts TEXT, records INTEGER,
    newest_item_at INTEGER, compared_with INTEGER, added INTEGER, removed INTEGER, revised INTEGER,
    findings TEXT, files INTEGER, is_redacted INTEGER, served TEXT, turn INTEGER, size INTEGER,
    base INTEGER, checksum INTEGER, content BLOB, PRIMARY KEY (seed, number)
)"""
_VERSION_COLUMNS = ", ".join(Version.__struct_fields__)
_LISTS_IN_A_VERSION = ("parts", "findings", "served")  # which are stored as JSON
_SCHEMA = (
    # `value` comes last, so that reading the other columns never walks through a large one.
    "CREATE TABLE keys (key TEXT PRIMARY KEY, expires_at INTEGER, value BLOB NOT NULL)",
    """CREATE TABLE entries (
        key TEXT, position INTEGER, value BLOB NOT NULL, PRIMARY KEY (key, position)
    ) WITHOUT ROWID""",
    _VERSIONS_TABLE,
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
_ROWS_AT_ONCE = 100  # older SQLite takes 999 parameters in a statement
_TRANSIENT_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_LIVE = f"""(expires_at IS NULL OR expires_at > :now
    AND NOT (expires_at > :now + {WRONG_CLOCK_MS} AND keys.key GLOB '{LOCK_PREFIX}*'))"""
_SELECT = f"""
    SELECT {{}} FROM json_each(:keys) AS wanted
    LEFT JOIN keys ON keys.key = wanted.value AND {_LIVE}"""
_VALUES = _SELECT.format("CAST(keys.value AS BLOB)")
_SIZES = _SELECT.format(  # null for a lost value; the length comes first, so no payload is read
    f"""json_group_array(CASE WHEN length(keys.value) = {len(LOST)} AND keys.value = x'{LOST.hex()}'
    THEN NULL ELSE coalesce(length(keys.value), 0) END)"""
)
_PEEK = f"""SELECT rowid, CASE WHEN length(value) <= {LARGE_BYTES} THEN CAST(value AS BLOB) END
    FROM keys WHERE key = :key AND {_LIVE}"""
_LISTED_VALUES_AND_LISTS = f"""
    SELECT key, 'value', expires_at - :now AS ttl FROM keys WHERE key NOT GLOB '{VERSIONS_PREFIX}*'
    UNION SELECT key, 'list', NULL FROM entries"""
_LISTED_VERSIONS = f"""
    UNION SELECT '{VERSIONS_PREFIX}' || seed, 'versions', expires_at - :now
    FROM versions LEFT JOIN keys ON key = '{VERSIONS_PREFIX}' || seed"""
_WAS_LOST = Unreadable("it was lost when the store's file was damaged; a good run replaces it")


class _Damaged(StoreError):
    """A page of a file that is known to be ours makes no sense."""


class SqliteBackend:
    largest_value = 64 * MIB
    largest_content = 512 * MIB  # more than any download
    default_keep_size = 100_000_000
    is_shared = False
    is_local = True

    def __init__(self, path: str, clock: Callable[[], float] = time.time) -> None:
        self.name = f"sqlite:///{path}"
        self._path = path if path == MEMORY else os.path.abspath(path)
        self.format = FORMAT
        self._clock = clock
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._busy_seconds = 0.0
        self._inode: int | None = None
        self._has_written = False

    @property
    def is_unmade(self) -> bool:
        return self._connection is None and not os.path.exists(self._path)

    def read(
        self, keys: Sequence[str], sized: Sequence[str], seconds: float
    ) -> tuple[list[Value], list[Size]]:
        with self._transaction("DEFERRED", seconds) as db:
            found = _each_readable(self._values, db, keys), _each_readable(self._sizes, db, sized)
            db.rollback()  # SQLite refuses to commit once it has met damage
            return found

    def entries(self, key: str, last: int, seconds: float) -> list[bytes]:
        def select(db: sqlite3.Connection) -> list[bytes]:
            query = "SELECT value FROM entries WHERE key = ? ORDER BY position DESC LIMIT ?"
            return [value for (value,) in db.execute(query, (key, last))][::-1]

        return self._mending("DEFERRED", select, seconds)

    def peek(self, key: str, seconds: float) -> Peeked:
        return self._mending("DEFERRED", lambda db: self._peek(db, key), seconds)

    def versions(
        self, key: str, loaded: Sequence[int], lists_all: bool, seconds: float
    ) -> VersionRows:
        def select(db: sqlite3.Connection) -> VersionRows:
            if self.format == 1 or self._has_expired(db, key):
                return VersionRows({}, {})
            of_all, arguments = (
                "FROM versions WHERE seed = ?",
                (_seed_of(key), msgspec.json.encode(loaded)),
            )
            of_some = f"{of_all} AND number IN (SELECT value FROM json_each(CAST(? AS TEXT)))"
            query = f"SELECT {_VERSION_COLUMNS} {of_all if lists_all else of_some}"
            rows = db.execute(query, arguments[:1] if lists_all else arguments)
            query = f"SELECT number, coalesce(CAST(content AS BLOB), x'') {of_some}"
            return VersionRows(
                {row[0]: _version_in(row) for row in rows}, dict(db.execute(query, arguments))
            )

        return self._mending("DEFERRED", select, seconds)

    def listing(self, prefix: str, seconds: float) -> list[Listed]:
        def select(db: sqlite3.Connection) -> list[Listed]:
            query = _LISTED_VALUES_AND_LISTS + ("" if self.format == 1 else _LISTED_VERSIONS)
            query = f"SELECT * FROM ({query}) WHERE key GLOB :prefix AND coalesce(ttl, 1) > 0"
            rows = db.execute(query, {"prefix": f"{prefix}*", "now": self._now()})
            return [Listed(*row) for row in rows]

        return self._mending("DEFERRED", select, seconds)

    def acquire(
        self, lease: Lease, keys: Sequence[str], peeked: Sequence[str], seconds: float
    ) -> list[Peeked] | None:
        def take(db: sqlite3.Connection) -> list[Peeked] | None:
            self._check_is_migrated(lease)
            holder, *values = self._values(db, [lease.key, *keys])
            if holder not in (None, lease.holder.encode()):
                return None
            self._put(db, [Put(lease.key, lease.holder.encode(), lease.ms)])
            return [*values, *(self._peek(db, key) for key in peeked)]

        return self._mending("IMMEDIATE", take, seconds)

    def write(self, lease: Lease, writes: Sequence[Write], seconds: float) -> bool:
        def apply_all(db: sqlite3.Connection) -> bool:
            self._check_is_migrated(lease)
            if self._peek(db, lease.key) != lease.holder.encode():
                return False
            for kind, alike in groupby(writes, type):
                batch = list(alike)
                if kind is Put:
                    self._put(db, cast(list[Put], batch))
                else:
                    for write in batch:
                        self._apply(db, write)
            return True

        return self._mending("IMMEDIATE", apply_all, seconds)

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _check_is_migrated(self, lease: Lease) -> None:
        if self.format != FORMAT and lease.key != MIGRATION_LOCK:
            raise OlderFormat

    def _mending(self, mode: str, work: Callable[[sqlite3.Connection], T], seconds: float) -> T:
        """Return the result of a transaction. If it meets damage, mend the file and repeat it."""
        try:
            with self._transaction(mode, seconds) as db:
                return work(db)
        except _Damaged:
            if seconds <= HURRIED_SECONDS:  # mending copies the whole file
                raise
            try:
                with self._lock:
                    mend(self._path, _SCHEMA, seconds)
            except (sqlite3.Error, OSError) as error:
                raise StoreError(f"it is damaged, and could not be mended: {error}") from error
        with self._transaction(mode, seconds) as db:
            return work(db)

    def _values(self, db: sqlite3.Connection, keys: Sequence[str]) -> list[Value]:
        return [_WAS_LOST if value == LOST else value for value in self._select(db, _VALUES, keys)]

    def _peek(self, db: sqlite3.Connection, key: str) -> Peeked:
        found = db.execute(_PEEK, {"key": key, "now": self._now()}).fetchone()
        if found is None or found[1] is not None:
            return found and (_WAS_LOST if found[1] == LOST else found[1])
        with db.blobopen("keys", "value", found[0], readonly=True) as blob:
            head = blob.read(EDGE_BYTES)
            blob.seek(-EDGE_BYTES, os.SEEK_END)  # through every page, so that damage shows
            return Large(len(blob), head, blob.read())

    def _splice(self, db: sqlite3.Connection, key: str, head: bytes, tail_size: int) -> None:
        query = "SELECT rowid FROM keys WHERE key = ? AND length(value) = ?"
        if found := db.execute(query, (key, len(head) + tail_size)).fetchone():
            with db.blobopen("keys", "value", found[0]) as blob:
                blob.write(head)
        else:  # the header has another length, so SQLite must copy the row
            query = "UPDATE keys SET value = CAST(? || substr(value, ?) AS BLOB) WHERE key = ?"
            db.execute(query, (head, -tail_size, key))

    def _sizes(self, db: sqlite3.Connection, keys: Sequence[str]) -> list[Size]:
        (sizes,) = self._select(db, _SIZES, keys) or ["[]"]
        return [_WAS_LOST if size is None else size for size in msgspec.json.decode(sizes)]

    def _select(self, db: sqlite3.Connection, query: str, keys: Sequence[str]) -> list[Any]:
        arguments = {"keys": msgspec.json.encode(keys).decode(), "now": self._now()}
        return list(chain.from_iterable(db.execute(query, arguments))) if keys else []

    def _put(self, db: sqlite3.Connection, puts: list[Put]) -> None:
        """Together, since each statement must win back the interpreter from the other threads."""
        now = self._now()
        for start in range(0, len(puts), _ROWS_AT_ONCE):
            rows = [(k, ttl and now + ttl, value) for k, value, ttl in puts[start:][:_ROWS_AT_ONCE]]
            db.execute(
                f"INSERT INTO keys VALUES {', '.join(['(?, ?, ?)'] * len(rows))} ON CONFLICT (key)"
                " DO UPDATE SET expires_at = excluded.expires_at, value = excluded.value",
                [cell for row in rows for cell in row],
            )

    def _apply(self, db: sqlite3.Connection, write: Write) -> None:
        now = self._now()
        match write:
            case Keep(key, ttl):  # max() of a NULL is NULL, which is "for good"
                db.execute(
                    "UPDATE keys SET expires_at = max(expires_at, ?)"
                    " WHERE key = ? AND expires_at > ?",
                    (ttl and now + ttl, key, now),
                )
            case Drop(key):
                db.execute("DELETE FROM keys WHERE key = ?", (key,))
                db.execute("DELETE FROM entries WHERE key = ?", (key,))
                if key.startswith(VERSIONS_PREFIX):
                    db.execute("DELETE FROM versions WHERE seed = ?", (_seed_of(key),))
            case Move(key, to):
                db.execute("UPDATE OR REPLACE keys SET key = ? WHERE key = ?", (to, key))
                if key.startswith(VERSIONS_PREFIX):
                    _move_rows(db, "versions", "seed", _seed_of(key), _seed_of(to))
                else:
                    _move_rows(db, "entries", "key", key, to)
            case Splice(key, head, tail_size):
                self._splice(db, key, head, tail_size)
            case Append(key, value, limit):
                query = "SELECT coalesce(max(position), 0) FROM entries WHERE key = ?"
                position = db.execute(query, (key,)).fetchone()[0] + 1
                db.execute("INSERT INTO entries VALUES (?, ?, ?)", (key, position, value))
                if position > limit:
                    query = "DELETE FROM entries WHERE key = ? AND position <= ?"
                    db.execute(query, (key, position - limit))
            case PutVersion(key, version, content):
                self._put_version(db, key, version, content)
            case DropVersion(key, number):
                query = "DELETE FROM versions WHERE seed = ? AND number = ?"
                db.execute(query, (_seed_of(key), number))
            case ExpireWith(key, other):
                self._expire_with(db, key, other)
            case SetFormat(format):
                db.execute(_VERSIONS_TABLE)
                db.execute(f"PRAGMA user_version = {format:d}")

    def _put_version(
        self, db: sqlite3.Connection, key: str, version: Version, content: bytes | None
    ) -> None:
        if self._has_expired(db, key):
            self._apply(db, Drop(key))
        cells = [
            (msgspec.json.encode(cell).decode() if cell else None) if type(cell) is list else cell
            for cell in astuple(version)
        ]
        marks = ", ".join("?" * len(cells))
        if content is None:
            query = f"UPDATE versions SET ({_VERSION_COLUMNS}) = ({marks})"
            db.execute(
                f"{query} WHERE seed = ? AND number = ?", (*cells, _seed_of(key), version.number)
            )
        else:
            # Whole ones come and go. Among the differences, they would leave pages half empty.
            end = (
                "max(coalesce(max(rowid), 0), 0) + 1"
                if version.base
                else "min(coalesce(min(rowid), 0), 0) - 1"
            )
            query = f"INSERT OR REPLACE INTO versions (rowid, seed, {_VERSION_COLUMNS}, content)"
            db.execute(
                f"{query} VALUES ((SELECT {end} FROM versions), ?, {marks}, ?)",
                (_seed_of(key), *cells, content),
            )

    def _expire_with(self, db: sqlite3.Connection, key: str, other: str) -> None:
        query = "SELECT key, expires_at FROM keys WHERE key IN (?, ?)"
        ends = dict(db.execute(query, (key, other)))
        if other not in ends or ends[other] == ends.get(key):
            return
        if self._has_expired(db, key):
            self._apply(db, Drop(key))
        elif ends[other] is None:
            db.execute("DELETE FROM keys WHERE key = ?", (key,))
        else:
            db.execute("INSERT OR REPLACE INTO keys VALUES (?, ?, x'')", (key, ends[other]))

    def _has_expired(self, db: sqlite3.Connection, key: str) -> bool:
        query = "SELECT 1 FROM keys WHERE key = ? AND expires_at <= ?"
        return db.execute(query, (key, self._now())).fetchone() is not None

    def _now(self) -> int:
        return int(self._clock() * 1000)

    @contextmanager
    def _transaction(self, mode: str, seconds: float) -> Iterator[sqlite3.Connection]:
        # Our other threads always finish, so only a caller in a hurry stops waiting for them.
        if not self._lock.acquire(timeout=seconds if seconds <= HURRIED_SECONDS else -1):
            raise Transient("another thread is using it")
        is_ours = False
        try:
            try:
                db = self._connect(seconds)
            except sqlite3.OperationalError as error:
                if mode != "DEFERRED" or not _needs_to_write(error) or not _inode_of(self._path):
                    raise
                with self._read_without_writing() as db:
                    yield db
                return
            if seconds != self._busy_seconds:
                db.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")
                self._busy_seconds = seconds
            with db:
                db.execute(f"BEGIN {mode}")
                (self.format,) = db.execute("PRAGMA user_version").fetchone()
                if self.format != FORMAT:
                    self._check_format(db)
                is_ours = True
                yield db
            self._has_written |= mode == "IMMEDIATE"
        except (sqlite3.Error, OSError) as error:
            if self._path != MEMORY:
                self._disconnect()
            if is_ours and is_damage(error):
                raise _Damaged(str(error)) from error
            code = error_code(error)
            if code == sqlite3.SQLITE_FULL:
                raise StoreFull(str(error)) from error
            if _needs_to_write(error) and self._has_always_been_read_only():
                raise ReadOnlyStore(f"it can only be read ({error})") from error
            raise (Transient if code in _TRANSIENT_CODES else StoreError)(str(error)) from error
        finally:
            self._lock.release()

    def _has_always_been_read_only(self) -> bool:
        """One that has turned read-only, as a disk does after errors, counts as an outage."""
        folder = os.path.dirname(self._path)
        is_writable = os.access(self._path, os.W_OK) and os.access(folder, os.W_OK)
        return not (self._has_written or is_writable) and os.access(self._path, os.R_OK)

    @contextmanager
    def _read_without_writing(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection for a full disk or a read-only folder.

        A reader of a WAL database must make an index file, through which it also takes its locks.
        This one does without both, and so its reading is void if anyone has written meanwhile.
        """
        wal = f"{os.path.realpath(self._path)}-wal"
        before = _stamp(self._path), _stamp(wal)
        options = "vfs=unix-none" if before[1] and os.name == "posix" else "immutable=1"
        address = f"{Path(self._path).as_uri()}?mode=ro&{options}"
        with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as db:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")  # which keeps the index in memory
            self._check_format(db)
            yield db
        if (_stamp(self._path), _stamp(wal)) != before:
            raise Transient("it changed while it was being read")

    def _connect(self, seconds: float) -> sqlite3.Connection:
        # An open connection goes on reading a file that was deleted or replaced, so look.
        if self._inode is not None and _inode_of(self._path) != self._inode:
            log.warning("%s was deleted or replaced; what it held is gone", self._path)
            self._disconnect()
            self._inode = None
        if self._connection is None:
            db = sqlite3.connect(
                self._path, timeout=seconds, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare(db)
            except BaseException:
                db.close()
                raise
            self._connection, self._busy_seconds = db, seconds
            self._inode = None if self._path == MEMORY else os.stat(self._path).st_ino
        return self._connection

    def _prepare(self, db: sqlite3.Connection) -> None:
        if not self._check_format(db):
            with db:
                db.execute("BEGIN IMMEDIATE")
                if not self._check_format(db):  # another process may have got there first
                    self._remove_old_wal_index(db)
                    for statement in _SCHEMA:
                        db.execute(statement)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA cache_size = -32768")  # KiB: room for what a sweep reads
        db.execute(f"PRAGMA journal_size_limit = {16 * MIB}")

    def _remove_old_wal_index(self, db: sqlite3.Connection) -> None:
        """Remove the index that a deleted file left behind. While any process has that file open,
        SQLite would take the index for the new file's. `db` must hold the write lock.
        """
        if db.execute("PRAGMA journal_mode").fetchone() == ("delete",):
            Path(f"{os.path.realpath(self._path)}-shm").unlink(missing_ok=True)

    def _check_format(self, db: sqlite3.Connection) -> bool:
        """False for a new, empty file. One that is not ours to write is refused untouched."""
        version, application, tables = db.execute(
            "SELECT user_version, application_id, EXISTS (SELECT 1 FROM sqlite_master)"
            " FROM pragma_user_version, pragma_application_id"
        ).fetchone()
        if version > FORMAT and version not in OLDER_FORMATS:
            raise newer_format(version)
        if tables and application != _APPLICATION_ID:
            raise StoreError("it is another program's database; give bestbefore a file of its own")
        self.format = version if tables else FORMAT
        return bool(tables)

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None


def _seed_of(versions_key: str) -> str:
    return versions_key.removeprefix(VERSIONS_PREFIX)


def _move_rows(db: sqlite3.Connection, table: str, column: str, old: str, new: str) -> None:
    if db.execute(f"SELECT 1 FROM {table} WHERE {column} = ?", (old,)).fetchone():
        db.execute(f"DELETE FROM {table} WHERE {column} = ?", (new,))
        db.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (new, old))


def _version_in(row: Sequence[Any]) -> Version | Unreadable:
    fields = dict(zip(Version.__struct_encode_fields__, row, strict=True))
    try:
        lists = {name: msgspec.json.decode(fields[name] or "[]") for name in _LISTS_IN_A_VERSION}
        return msgspec.convert(fields | lists, Version, strict=False)
    except (ValueError, TypeError) as error:
        return Unreadable(str(error))


def _needs_to_write(error: Exception) -> bool:
    """Return whether an error may come from a disk that is full or read-only."""
    codes = (
        sqlite3.SQLITE_CANTOPEN,
        sqlite3.SQLITE_READONLY,
        sqlite3.SQLITE_IOERR,
        sqlite3.SQLITE_FULL,
    )
    return error_code(error) in codes


def _stamp(path: str) -> tuple[int, int] | None:
    """Return a file's size and time; None if it is empty or absent."""
    stat = os.stat(path) if os.path.exists(path) else None
    return (stat.st_size, stat.st_mtime_ns) if stat and stat.st_size else None


def _inode_of(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return None


def _each_readable(
    select: Callable[[sqlite3.Connection, Sequence[str]], list[T]],
    db: sqlite3.Connection,
    keys: Sequence[str],
) -> list[T | Unreadable]:
    """Return what `select` gives for each key, and Unreadable for those on damaged pages."""
    try:
        return [*select(db, keys)]
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        if len(keys) == 1:
            return [Unreadable(f"the store's file is damaged ({error}); a run mends it")]
    return [found for key in keys for found in _each_readable(select, db, [key])]
