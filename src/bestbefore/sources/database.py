"""A connection through SQLAlchemy, in a transaction that can neither write nor linger."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bestbefore.errors import ConfigError, FetchError, require
from bestbefore.runtime.logs import conceal

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

_READ_ONLY = {
    "postgresql": ("SET TRANSACTION READ ONLY", "SET LOCAL statement_timeout = {ms}"),
    "mysql": ("START TRANSACTION READ ONLY",),
    "mariadb": ("START TRANSACTION READ ONLY",),
    "oracle": ("SET TRANSACTION READ ONLY",),
}


@contextmanager
def connected(address: str, folder: Path, deadline: float) -> Iterator["Connection"]:
    """Yield a read-only connection, whose errors become FetchError.

    `deadline` is in seconds of `time.monotonic()`. A SQLite path starts from `folder`.
    """
    require("sqlalchemy", extra="sql")
    from sqlalchemy import NullPool, create_engine, exc

    try:
        engine = create_engine(_url(address, folder, deadline), poolclass=NullPool)
    except (exc.ArgumentError, ValueError):  # not quoted: it may hold a password
        raise ConfigError("it is no URL that SQLAlchemy knows", setting="sql") from None
    except ImportError as error:
        raise ConfigError(f"its driver is missing: {error}", setting="sql") from None
    try:
        with engine.connect() as connection:  # which rolls back at its end
            _make_read_only(connection, deadline)
            yield connection
    except exc.SQLAlchemyError as error:
        late = "timed out" if time.monotonic() >= deadline else "failed"
        raise FetchError(f"the query {late}: {getattr(error, 'orig', error)}") from None


def _url(address: str, folder: Path, deadline: float) -> "URL":
    """Return the URL to connect to: read-only for SQLite, with a timeout for PostgreSQL."""
    from sqlalchemy import make_url

    url = make_url(address)
    conceal(url.password or "", "DATABASE_PASSWORD")
    if url.drivername == "postgres":
        url = url.set(drivername="postgresql")
    if url.get_backend_name() == "sqlite" and url.database and "uri" not in url.query:
        file = (folder / Path(url.database).expanduser()).absolute().as_uri()
        return url.set(database=file, query={"uri": "true", "mode": "ro"})
    if url.get_backend_name() == "postgresql" and "psycopg" in url.get_driver_name():
        seconds = str(max(int(deadline - time.monotonic()), 2))
        return url.set(query={"connect_timeout": seconds, **url.query})
    return url


def _make_read_only(connection: "Connection", deadline: float) -> None:
    """Forbid writes, and have the query stopped at the deadline, where the database can."""
    dialect = connection.dialect.name
    for statement in _READ_ONLY.get(dialect, ()):
        left_ms = max(int((deadline - time.monotonic()) * 1000), 1)  # 0 would mean no limit
        connection.exec_driver_sql(statement.format(ms=left_ms))
    if dialect == "sqlite":
        import sqlite3

        database: Any = connection.connection.driver_connection
        database.execute("PRAGMA query_only = ON")
        database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO make files
        database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
