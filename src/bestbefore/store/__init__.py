"""Where data is kept: one small protocol, and a backend for each kind of store."""

import os
from pathlib import Path

from bestbefore.errors import ConfigError, require
from bestbefore.runtime.logs import redact
from bestbefore.store.protocol import Backend
from bestbefore.store.store import Store

DEFAULT_URL = "sqlite:///bestbefore.db"


def open_store(url: str | Store = DEFAULT_URL) -> Store:
    """Open `sqlite:///PATH`, `postgresql://…`, `redis://…`, `rediss://…` or `upstash`.

    Nothing is touched until the first call.
    """
    return url if isinstance(url, Store) else open_beside(url, Path())


def open_beside(url: str, folder: Path) -> Store:
    """Open a store whose path, if it is relative, starts from `folder`."""
    try:
        return Store(_backend(url.strip(), folder))
    except ConfigError as error:
        raise error.of(None, "store") from None


def _backend(url: str, folder: Path) -> Backend:
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower()
    if scheme == "sqlite" and rest.startswith("/") and (path := rest[1:]):
        from bestbefore.store.sqlite import MEMORY, SqliteBackend

        return SqliteBackend(path if path == MEMORY else str(folder / Path(path).expanduser()))
    if scheme.partition("+")[0] in ("postgresql", "postgres"):  # SQLAlchemy's names a driver too
        require("psycopg", extra="postgres")
        from bestbefore.store.postgres import PostgresBackend

        return PostgresBackend(f"postgresql://{rest}")
    if scheme in ("redis", "rediss") and rest:
        require("redis", extra="redis")
        require("hiredis", extra="redis")
        from bestbefore.store.keyspace import Keyspace
        from bestbefore.store.redis import SocketTransport

        return Keyspace(SocketTransport(f"{scheme}://{rest}"))
    if url.lower() == "upstash":
        from bestbefore.store.keyspace import Keyspace
        from bestbefore.store.upstash import UpstashTransport

        return Keyspace(UpstashTransport(os.environ))
    known = f'"{DEFAULT_URL}", "postgresql://HOST/DATABASE", "redis://HOST:6379" or "upstash"'
    raise ConfigError(f"{redact(url)!r} is no store; write {known}")
