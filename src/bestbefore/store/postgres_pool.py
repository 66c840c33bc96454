"""A few connections to PostgreSQL that threads share, and that give up on a silent server.

psycopg's own pool keeps threads running, which a guest in another program may not.
"""

import math
import os
import threading
import time
from collections.abc import Sequence
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict

from bestbefore.errors import ConfigError
from bestbefore.runtime.logs import conceal

T = TypeVar("T")

_MOST_CONNECTIONS = 8  # of one process; a server has 100 for all, by default
_SLOWEST_BYTES_A_SECOND = 20_000_000  # at which a server is expected to store what it was sent


class _Connection(psycopg.Connection[tuple[Any, ...]]):
    patience_seconds = math.inf

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return super().wait(self._unless_silent(gen), *arguments, **options)

    def _unless_silent(self, exchange: PQGen[T]) -> PQGen[T]:
        """Carry an exchange on for as long as bytes move. psycopg asks ten times a second."""
        heard_at = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                if ready := (yield wanted):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > self.patience_seconds:
                    raise psycopg.OperationalError(f"no answer in {self.patience_seconds:.1f} s")
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


class PostgresPool:
    def __init__(self, url: str) -> None:
        try:
            self._given = given = conninfo_to_dict(url)
            is_valid = "@" not in f"{given.get('host')}{given.get('dbname')}"
            is_valid &= all(port.isdecimal() for port in str(given.get("port", 0)).split(","))
        except (psycopg.Error, ValueError):
            is_valid = False
        if not is_valid:  # not quoted: a password with a stray character is the likeliest cause
            raise ConfigError(
                "it is not a valid PostgreSQL URL; write postgresql://USER:PASSWORD@HOST/DATABASE,"
                " with any / ? # @ % in the password %-escaped"
            )
        conceal(str(given.get("password", "")), "POSTGRES_PASSWORD")
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"
        self._begin()

    def _begin(self) -> None:
        self._process = os.getpid()
        self._idle: list[_Connection] = []
        self._slots = threading.BoundedSemaphore(_MOST_CONNECTIONS)

    def execute(
        self, query: str, arguments: Sequence[Any], seconds: float
    ) -> list[tuple[Any, ...]]:
        """Return a statement's rows. Without `arguments` it may be several, in one transaction."""
        if self._process != os.getpid():  # after a fork, the connections are the parent's
            self._begin()
        if not self._slots.acquire(timeout=seconds):
            raise psycopg.OperationalError(f"no connection was free in {seconds:g} s")
        try:
            connection = self._taken(seconds)
            sent_bytes = sum(len(one) for one in arguments if isinstance(one, bytearray | str))
            connection.patience_seconds = seconds + sent_bytes / _SLOWEST_BYTES_A_SECOND
            try:
                cursor = connection.execute(query, arguments or None, binary=bool(arguments))
                rows = cursor.fetchall() if cursor.description else []
            except BaseException:
                connection.close()
                self.close()  # after a restart or a failover, the others are of no use either
                raise
            self._idle.append(connection)
            return rows
        finally:
            self._slots.release()

    def _taken(self, seconds: float) -> _Connection:
        try:
            return self._idle.pop()
        except IndexError:
            defaults = {"connect_timeout": math.ceil(seconds), "application_name": "bestbefore"}
            options: dict[str, Any] = defaults | self._given | {"client_encoding": "UTF8"}
            return _Connection.connect(
                autocommit=True,
                prepare_threshold=None,  # PgBouncer may give each statement another session
                cursor_factory=psycopg.RawCursor,
                **options,
            )

    def close(self) -> None:
        """Close the connections that are not in use."""
        idle, self._idle = self._idle, []
        for connection in idle if self._process == os.getpid() else ():
            connection.close()
