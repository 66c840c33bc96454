"""The store as the rest of bestbefore uses it, whichever kind it is."""

from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import msgspec

from bestbefore.core.envelope import Envelope, unwrap
from bestbefore.core.errors import StoreError
from bestbefore.logs import describe, log, redact
from bestbefore.stores.protocol import (
    Backend,
    Drop,
    Keep,
    Lease,
    Put,
    Size,
    Unreadable,
    Value,
    Write,
)

T = TypeVar("T")


class Store:
    """Made by `open_store`. Threads may share one; all but `close` is internal."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def read(
        self, keys: Sequence[str], sized: Sequence[str] = ()
    ) -> tuple[list[Value], list[Size]]:
        return self._call("read", self.backend.read, keys, sized)

    def entries(self, key: str, kind: type[T], last: int) -> list[T]:
        """The last entries of a list, oldest first."""
        found = self._call(f"read {key}", self.backend.entries, key, last)
        return [entry for value in found if (entry := decoded(value, kind, key)) is not None]

    def acquire(self, lease: Lease, keys: Sequence[str] = ()) -> list[Value] | None:
        action = f"take {lease.key} and read the previous state"
        return self._call(action, self.backend.acquire, lease, keys)

    def renew(self, lease: Lease, writes: Sequence[Put | Keep | Drop] = ()) -> bool:
        """Extend a lease that is still ours. A lapsed one is never taken up again."""
        writes = [*writes, Keep(lease.key, lease.ms)]
        return self._call(f"renew {lease.key}", self.backend.write, lease, writes)

    def commit(self, lease: Lease, writes: Sequence[Write] = ()) -> bool:
        """Write and release the lease in one step, so that a repeat finds no lease and is void."""
        writes = [*writes, Drop(lease.key)]
        return self._call(f"write under {lease.key}", self.backend.write, lease, writes)

    def _call(self, action: str, method: Callable[..., T], *arguments: Any) -> T:
        try:
            return method(*arguments)
        except StoreError as error:
            raise StoreError(f"the store {self} failed: {describe(error)}") from error

    def close(self) -> None:
        self.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __str__(self) -> str:
        return redact(self.backend.name)


def decoded(value: Value, kind: type[T], key: str) -> T | None:
    """One of our own records. A damaged one is logged and passed over: the next write mends it."""
    if value is None:
        return None
    try:
        if isinstance(value, Unreadable):
            raise ValueError(value.reason)
        return msgspec.json.decode(value, type=kind)
    except ValueError as error:
        log.warning("%s is unreadable, and is passed over: %s", key, error)
        return None


def envelope_in(value: Value, key: str) -> Envelope | None:
    try:
        if isinstance(value, Unreadable):
            raise ValueError(value.reason)
        return unwrap(value or b"")
    except ValueError as error:
        raise StoreError(f"the value under {key} is unreadable: {error}") from None
