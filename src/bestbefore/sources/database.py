"""A connection through SQLAlchemy, in a transaction that can neither write nor linger."""

import atexit
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from bestbefore.errors import ConfigError, FetchError, require
from bestbefore.runtime.logs import conceal

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

    from bestbefore.sources.pool import Pool

_pools: dict["URL", "Pool"] = {}
_pools_of_parent: list["Pool"] = []
_lock = threading.Lock()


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


def _pool_for(url: "URL") -> "Pool":
    from bestbefore.sources.pool import Pool

    with _lock:
        if url not in _pools:
            _pools[url] = Pool(url)
        return _pools[url]


@atexit.register
def close_idle_connections() -> None:
    for pool in list(_pools.values()):
        pool.close_idle()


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
    if url.get_backend_name() == "duckdb" and not re.match(
        r":memory:|\w\w+:|$", url.database or ""
    ):
        path = (folder / Path(url.database or "").expanduser()).absolute()
        if not path.is_file():
            raise FetchError(f"there is no database at {path}")
        return url.set(database=str(path)).update_query_dict({"access_mode": "read_only"})
    return url
