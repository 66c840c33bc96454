"""A schema of a PostgreSQL database as a store. Its tables and functions are in `postgres.sql`.

Each call is one statement, and leaves nothing in the session, so a pooler may give the next one to
any connection. Leases and expiry go by the database's clock.
"""

import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any
from urllib.parse import unquote

import msgspec
import psycopg
from psycopg import errors, sql

from bestbefore.errors import ConfigError, ReadOnlyStore, RequestTooLarge, StoreError, StoreFull
from bestbefore.runtime.payload import MIB
from bestbefore.runtime.retry import Transient
from bestbefore.store.keys import LOCK_PREFIX, VERSIONS_PREFIX, WRONG_CLOCK_MS
from bestbefore.store.postgres_pool import PostgresPool
from bestbefore.store.protocol import (
    EDGE_BYTES,
    FORMAT,
    LARGE_BYTES,
    Append,
    Drop,
    DropVersion,
    ExpireWith,
    Keep,
    Large,
    Lease,
    Listed,
    Move,
    Peeked,
    Put,
    PutVersion,
    Size,
    Splice,
    Unreadable,
    Value,
    VersionRows,
    Write,
    newer_format,
)
from bestbefore.verdict.records import Version

_DEFAULT_SCHEMA = "bestbefore"
_SCHEMA_OPTION = re.compile(r"(?<=[?&])schema=([^&]*)&?")
_ANY_SIZE = 2**31 - 1
_LARGEST_REQUEST_BYTES = 1000 * MIB  # the server takes no message of 1 GiB
_IS_NOT_SET_UP = (errors.UndefinedTable, errors.InvalidSchemaName, errors.UndefinedFunction)
_WAS_SET_UP = (errors.DuplicateSchema, errors.DuplicateTable, errors.UniqueViolation)
_MAY_NOT_WRITE = (errors.InsufficientPrivilege, errors.ReadOnlySqlTransaction)
_IS_REFUSED = re.compile(r"authentication failed|no password|pg_hba|does not exist|no such")

# Each gives the format first. Under another, nothing is written: a STRICT function gets a null.
_READ = """SELECT number,
    ARRAY(SELECT head || tail FROM json_array_elements_text($1::json)
        WITH ORDINALITY AS wanted (key, place) LEFT JOIN {schema}.live_keys USING (key)
        ORDER BY place),
    ARRAY(SELECT coalesce(size, 0) FROM json_array_elements_text($2::json)
        WITH ORDINALITY AS wanted (key, place) LEFT JOIN {schema}.live_keys USING (key)
        ORDER BY place)
    FROM {schema}.format"""
_PEEK = "SELECT number, seen.* FROM {schema}.format, {schema}.peek($1, $2) AS seen"
_ENTRIES = """SELECT number, ARRAY(
        SELECT value FROM {schema}.entries WHERE key = $1 ORDER BY position DESC LIMIT $2
    ) FROM {schema}.format"""
_VERSIONS = """SELECT format.number, own.number, facts,
        CASE WHEN own.number = ANY ($2::bigint[]) THEN content END
    FROM {schema}.format
    LEFT JOIN {schema}.live_versions AS own ON key = $1 AND ($3 OR own.number = ANY ($2))"""
_LISTING = """SELECT number, key, kind, CASE WHEN isfinite(expires_at)
        THEN ceil(1000 * extract(epoch FROM expires_at - statement_timestamp()))::bigint END
    FROM {schema}.format LEFT JOIN (
        SELECT key, 'value', expires_at FROM {schema}.live_keys WHERE NOT starts_with(key, $2)
        UNION SELECT key, 'list', NULL FROM {schema}.entries
        UNION SELECT key, 'versions', expires_at
        FROM {schema}.live_versions LEFT JOIN {schema}.keys USING (key)
    ) AS listed (key, kind, expires_at) ON starts_with(key, $1)"""
_ACQUIRE = """SELECT number, found.* FROM {schema}.format LEFT JOIN LATERAL (
        SELECT * FROM {schema}.acquire(
            $1, $2, CASE number WHEN {format} THEN $3::bigint END, $4::json
        ) WITH ORDINALITY
    ) AS found ON true ORDER BY ordinality"""
_WRITE = """SELECT number,
    CASE number WHEN {format} THEN {schema}.write($1, $2, $3::json, $4) END
    FROM {schema}.format"""


class PostgresBackend:
    largest_value = 64 * MIB
    largest_content = 512 * MIB  # more than any download
    default_keep_size = 100_000_000
    is_shared = False
    is_local = is_unmade = False
    format = FORMAT

    def __init__(self, url: str) -> None:
        named = _SCHEMA_OPTION.search(url)
        self._schema = unquote(named[1]) if named else _DEFAULT_SCHEMA
        if not re.fullmatch(r"[\w-]{1,63}", self._schema, re.ASCII):
            raise ConfigError("its schema must be a name of letters, digits, _ and -")
        self._pool = PostgresPool(_SCHEMA_OPTION.sub("", url).rstrip("?&"))
        self.name = self._pool.name + (f"?schema={self._schema}" if named else "")
        self.close = self._pool.close
        self._has_written = False
        self._queries: dict[str, str] = {}

    def read(
        self, keys: Sequence[str], sized: Sequence[str], seconds: float
    ) -> tuple[list[Value], list[Size]]:
        ((values, sizes),) = self._rows(_READ, seconds, _json(keys), _json(sized))
        return values, sizes

    def peek(self, key: str, seconds: float) -> Peeked:
        return _peeked(*self._rows(_PEEK, seconds, key, LARGE_BYTES)[0])

    def entries(self, key: str, last: int, seconds: float) -> list[bytes]:
        return list(reversed(self._rows(_ENTRIES, seconds, key, last)[0][0]))

    def versions(
        self, key: str, loaded: Sequence[int], lists_all: bool, seconds: float
    ) -> VersionRows:
        rows = self._rows(_VERSIONS, seconds, key, list(loaded), lists_all)
        return VersionRows(
            {number: _version_in(facts) for number, facts, _ in rows if facts is not None},
            {number: content for number, _, content in rows if content is not None},
        )

    def listing(self, prefix: str, seconds: float) -> list[Listed]:
        rows = self._rows(_LISTING, seconds, prefix, VERSIONS_PREFIX)
        return [Listed(*row) for row in rows if row[0] is not None]

    def acquire(
        self, lease: Lease, keys: Sequence[str], peeked: Sequence[str], seconds: float
    ) -> list[Peeked] | None:
        wanted = [{"key": key, "most": _ANY_SIZE} for key in keys]
        wanted += [{"key": key, "most": LARGE_BYTES} for key in peeked]
        arguments = lease.key, lease.holder.encode(), lease.ms, _json(wanted)
        (*_, is_ours), *found = self._rows(_ACQUIRE, seconds, *arguments)
        self._has_written |= bool(is_ours)
        return [_peeked(*row[:3]) for row in found] if is_ours else None

    def write(self, lease: Lease, writes: Sequence[Write], seconds: float) -> bool:
        steps, data = list(map(_step, writes)), bytearray()
        for step in steps:
            step["start"], step["size"] = len(data) + 1, len(value := step.pop("value", b""))
            data += value
        if len(data) > _LARGEST_REQUEST_BYTES:
            raise RequestTooLarge("it is over the 1,000 MiB that PostgreSQL takes at once")
        arguments = lease.key, lease.holder.encode(), _json(steps), data
        return bool(self._rows(_WRITE, seconds, *arguments)[0][0])

    def _rows(self, query: str, seconds: float, *arguments: Any) -> list[tuple[Any, ...]]:
        """Return a query's rows without their format. The first use sets the schema up."""
        try:
            try:
                rows = self._pool.execute(self._filled(query), arguments, seconds)
            except _IS_NOT_SET_UP:
                self._set_up(seconds)
                rows = self._pool.execute(self._filled(query), arguments, seconds)
        except psycopg.Error as error:
            raise self._as_ours(error) from error
        if not rows or rows[0][0] != FORMAT:
            raise newer_format(rows[0][0] if rows else "none")
        return [row[1:] for row in rows]

    def _filled(self, query: str) -> str:
        if query not in self._queries:
            names = {"format": FORMAT, "edge": EDGE_BYTES, "wrong_clock_ms": WRONG_CLOCK_MS}
            whole = sql.SQL(query).format(
                schema=sql.Identifier(self._schema), any_lock=f"{LOCK_PREFIX}%", **names
            )
            self._queries[query] = whole.as_string()
        return self._queries[query]

    def _set_up(self, seconds: float) -> None:
        """Make the tables in one transaction. Even `IF NOT EXISTS` needs the right to a schema."""
        exists = "SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = $1"
        script = files(__package__).joinpath("postgres.sql").read_text("utf-8")
        if not self._pool.execute(exists, [self._schema], seconds):
            script = f"CREATE SCHEMA {{schema}}; {script}"
        try:
            self._pool.execute(self._filled(script), [], seconds)
        except _WAS_SET_UP as error:
            problem = f"its schema has other tables, or has just been set up ({_said(error)})"
            raise Transient(problem) from error
        except _MAY_NOT_WRITE as error:
            remedy = f'have an administrator run CREATE SCHEMA "{self._schema}" AUTHORIZATION ROLE'
            raise StoreError(
                f"its tables cannot be made ({_said(error)}); {remedy}, or add ?schema=NAME to"
                " the URL for one that this role owns"
            ) from error

    def _as_ours(self, error: psycopg.Error) -> StoreError:
        said = _said(error)
        if isinstance(error, errors.DiskFull):
            return StoreFull(said)
        if isinstance(error, _MAY_NOT_WRITE) and not self._has_written:
            return ReadOnlyStore(f"this role may not do that here ({said})")
        is_passing = isinstance(error, psycopg.OperationalError | errors.ReadOnlySqlTransaction)
        return Transient(said) if is_passing and not _IS_REFUSED.search(said) else StoreError(said)


def _said(error: psycopg.Error) -> str:
    """Return an error without its details, which may quote a row."""
    return error.diag.message_primary or str(error).partition("\n")[0]


def _peeked(size: int, first: bytes | None, last: bytes | None) -> Peeked:
    return Large(size, first, last) if first and last else first


def _version_in(facts: bytes) -> Version | Unreadable:
    try:
        return msgspec.json.decode(facts, type=Version)
    except ValueError as error:
        return Unreadable(str(error))


def _json(value: object) -> str:
    """Lists go as JSON, which is many times quicker to write than psycopg's arrays."""
    return msgspec.json.encode(value).decode()


def _step(write: Write) -> dict[str, Any]:
    """Return one turn of the loop in the function `write`."""
    match write:
        case Put(key, value, ttl):
            return {"verb": "put", "key": key, "value": value, "number": ttl or 0}
        case Keep(key, ttl):
            return {"verb": "keep", "key": key, "number": ttl or 0}
        case Drop(key):
            return {"verb": "drop", "key": key}
        case Move(key, to):
            return {"verb": "move", "key": key, "other": to}
        case Splice(key, head, tail_size):
            return {"verb": "splice", "key": key, "value": head, "number": tail_size}
        case Append(key, value, limit):
            return {"verb": "append", "key": key, "value": value, "number": limit}
        case PutVersion(key, version, content):
            verb = "put_facts" if content is None else "put_version"
            row = {"key": key, "number": version.number, "other": _json(version)}
            return {"verb": verb, "value": content or b""} | row
        case DropVersion(key, number):
            return {"verb": "drop_version", "key": key, "number": number}
        case ExpireWith(key, other):
            return {"verb": "expire_with", "key": key, "other": other}
    raise StoreError("a PostgreSQL store has no older format")
