"""Where data is kept: one small protocol, and a backend for each kind of store."""

from pathlib import Path

from bestbefore.core.errors import ConfigError
from bestbefore.logs import redact
from bestbefore.stores.store import Store

DEFAULT_URL = "sqlite:///bestbefore.db"


def open_store(url: str | Store = DEFAULT_URL) -> Store:
    """Open `sqlite:///PATH` or `sqlite:///:memory:`. Nothing is touched until the first call."""
    return url if isinstance(url, Store) else open_beside(url, Path())


def open_beside(url: str, folder: Path) -> Store:
    """Open a store whose path, if it is relative, starts from `folder`."""
    scheme, _, rest = url.strip().partition("://")
    if scheme.lower() == "sqlite" and rest.startswith("/") and (path := rest[1:]):
        from bestbefore.stores.sqlite import MEMORY, SqliteBackend

        return Store(
            SqliteBackend(path if path == MEMORY else str(folder / Path(path).expanduser()))
        )
    raise ConfigError(f'{redact(url)!r} is no store; write "{DEFAULT_URL}"', setting="store")
