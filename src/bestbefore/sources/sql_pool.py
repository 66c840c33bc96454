"""A process's connections to a database: few at once, used again, and unable to write."""

import atexit
import os
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bestbefore.errors import ConfigError, FetchError, require
from bestbefore.runtime.logs import conceal, describe, log
from bestbefore.runtime.threads import at_rest

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection


MAX_CONNECTIONS = 8  # PostgreSQL allows 100 by default, for all of its users
_IDLE_SECONDS = 30  # firewalls drop quiet connections, and a warehouse may want to go to sleep
_HANG_UP_SECONDS = 1  # past the deadline, by when a database that works has ended the query itself
_SHORTEST_CONNECT_SECONDS = 2  # the least that libpq takes

_READ_ONLY = {
    "postgresql": ("SET TRANSACTION READ ONLY", "SET LOCAL statement_timeout = {ms}"),
    "mysql": ("START TRANSACTION READ ONLY",),
    "mariadb": ("START TRANSACTION READ ONLY",),
    "oracle": ("SET TRANSACTION READ ONLY",),
}
_pools: dict["URL", "QueryPool"] = {}
_pools_of_parent: list["QueryPool"] = []
_lock = threading.Lock()


class QueryPool:
    """Lends read-only connections. Every `deadline` is in seconds of `time.monotonic()`.

    Only PostgreSQL's are used again, as it can be told to forget a session's state. The others
    are closed after one query. SQLAlchemy's own pool cannot wait until a different deadline for
    each caller, and never closes an idle connection.
    """

    def __init__(self, url: "URL") -> None:
        from sqlalchemy import NullPool, create_engine, event

        self._engine = create_engine(url, poolclass=NullPool)
        self._is_psycopg = self._engine.name == "postgresql" and "psycopg" in self._engine.driver
        self._slots = threading.BoundedSemaphore(MAX_CONNECTIONS)
        self._lock = threading.Lock()
        self._idle: list[Connection] = []
        self._closer: threading.Timer | None = None
        self._caller = threading.local()
        if self._is_psycopg and "connect_timeout" not in url.query:
            event.listen(self._engine, "do_connect", self._limit_connect_time)

    @contextmanager
    def lend(self, deadline: float) -> Iterator["Connection"]:
        """Yield a connection in a read-only transaction, which is then rolled back."""
        if not self._slots.acquire(timeout=max(deadline - time.monotonic(), 0)):
            raise FetchError(
                f"the query timed out waiting for one of the {MAX_CONNECTIONS} connections to its"
                " database; raise `timeout`, or make the other queries quicker"
            )
        try:
            connection = self._reused(deadline) or self._opened(deadline)
            is_clean = False
            try:
                with self._hanging_up(connection, deadline):
                    try:
                        yield connection
                    finally:
                        is_clean = self._reset(connection)
            finally:
                if is_clean:
                    self._keep(connection)
                else:
                    _discard(connection)
        finally:
            self._slots.release()

    def close_idle(self) -> None:
        with self._lock:
            closer, self._closer = self._closer, None
            while self._idle:
                _discard(self._idle.pop())
        if closer and closer is not threading.current_thread():
            closer.cancel()
            closer.join()

    def _reused(self, deadline: float) -> "Connection | None":
        """Return an idle connection that still works, if there is one."""
        from sqlalchemy.exc import SQLAlchemyError

        while True:
            with self._lock:
                if not self._idle:
                    return None
                connection = self._idle.pop()
            try:
                self._begin(connection, deadline)
            except SQLAlchemyError as error:
                if time.monotonic() >= deadline:
                    raise
                log.info("replacing a broken database connection: %s", describe(error))
            else:
                return connection

    def _opened(self, deadline: float) -> "Connection":
        self._caller.deadline = deadline
        connection = self._engine.connect()
        self._begin(connection, deadline)
        return connection

    def _begin(self, connection: "Connection", deadline: float) -> None:
        """Start the read-only transaction; or close the connection, and raise."""
        try:
            with self._hanging_up(connection, deadline):
                _make_read_only(connection, deadline)
        except BaseException:
            _discard(connection)
            raise

    def _limit_connect_time(self, _: Any, __: Any, ___: Any, options: dict[str, Any]) -> None:
        left_seconds = int(self._caller.deadline - time.monotonic())
        options["connect_timeout"] = max(left_seconds, _SHORTEST_CONNECT_SECONDS)

    @contextmanager
    def _hanging_up(self, connection: "Connection", deadline: float) -> Iterator[None]:
        """Cut the line soon after the deadline, so that a silent server holds no slot for good."""
        if not self._is_psycopg:
            yield
            return
        driver: Any = connection.connection.driver_connection
        with socket.fromfd(driver.fileno(), socket.AF_INET, socket.SOCK_STREAM) as line:
            seconds = max(deadline - time.monotonic(), 0) + _HANG_UP_SECONDS
            timer = threading.Timer(seconds, _hang_up, [line])
            timer.daemon = True
            timer.start()
            try:
                yield
            finally:
                timer.cancel()
                timer.join()

    def _reset(self, connection: "Connection") -> bool:
        """Undo all that a query did to its session, and return whether that worked."""
        if not self._is_psycopg or connection.invalidated:
            return False
        try:
            connection.rollback()
            driver: Any = connection.connection.driver_connection
            driver.autocommit = True  # DISCARD ALL is refused in a transaction
            with driver.cursor() as cursor:
                cursor.execute("DISCARD ALL")  # such as advisory locks, which outlive a rollback
            driver.autocommit = False
        except Exception as error:
            log.info("closing a database connection that cannot be reset: %s", describe(error))
            return False
        return True

    def _keep(self, connection: "Connection") -> None:
        with self._lock:
            self._idle.append(connection)
            if self._closer is None:
                self._closer = threading.Timer(_IDLE_SECONDS, self.close_idle)
                self._closer.daemon = True
                self._closer.start()


def _discard(connection: "Connection") -> None:
    """Close a connection without waiting for the database, which rolls back by itself."""
    connection.invalidate()
    connection.close()


def _hang_up(line: socket.socket) -> None:
    try:
        line.shutdown(socket.SHUT_RDWR)
    except OSError as error:
        log.debug("a late database connection was closed already: %s", describe(error))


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


@contextmanager
def connected(address: str, folder: Path, deadline: float) -> Iterator["Connection"]:
    """Yield a read-only connection from the database's pool. Its errors become FetchError.

    `deadline` is in seconds of `time.monotonic()`. A path in the address starts from `folder`.
    """
    require("sqlalchemy", extra="sql")
    from sqlalchemy import exc

    try:
        pool = _pool_for(_url(address, folder))
    except (exc.ArgumentError, ValueError):  # not quoted: it may hold a password
        raise ConfigError("it is no URL that SQLAlchemy knows", setting="sql") from None
    except ImportError as error:
        raise ConfigError(f"its driver is missing: {error}", setting="sql") from None
    try:
        with pool.lend(deadline) as connection:
            yield connection
    except exc.SQLAlchemyError as error:
        late = "timed out" if time.monotonic() >= deadline else "failed"
        raise FetchError(f"the query {late}: {getattr(error, 'orig', error)}") from None


def _pool_for(url: "URL") -> "QueryPool":

    with _lock:
        if url not in _pools:
            _pools[url] = QueryPool(url)
        return _pools[url]


@atexit.register
def close_idle_connections() -> None:
    for pool in list(_pools.values()):
        pool.close_idle()


at_rest.append(close_idle_connections)


def _leave_pools_to_parent() -> None:
    """A forked child must neither use its parent's connections nor close them by dropping them."""
    global _lock
    _lock = threading.Lock()
    _pools_of_parent.extend(_pools.values())
    _pools.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_pools_to_parent)


def _url(address: str, folder: Path) -> "URL":
    """Return the URL to connect to, which for a database in a file is read-only."""
    from sqlalchemy import make_url

    url = make_url(address)
    conceal(url.password or "", "DATABASE_PASSWORD")
    if url.drivername == "postgres":
        url = url.set(drivername="postgresql")
    if url.get_backend_name() == "sqlite" and url.database and "uri" not in url.query:
        file = (folder / Path(url.database).expanduser()).absolute().as_uri()
        return url.set(database=file, query={"uri": "true", "mode": "ro"})
    is_file = not re.match(r":memory:|\w\w+:|$", url.database or "")
    if url.get_backend_name() == "duckdb" and is_file:
        path = (folder / Path(url.database or "").expanduser()).absolute()
        if not path.is_file():
            raise FetchError(f"there is no database at {path}")
        return url.set(database=str(path)).update_query_dict({"access_mode": "read_only"})
    return url
