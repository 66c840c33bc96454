"""The store as the rest of bestbefore uses it, whichever kind it is."""

import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast

import msgspec

from bestbefore.dates.moments import wall_ms
from bestbefore.errors import ConfigError, DamagedValue, FetchError, StoreError
from bestbefore.model.seed import Seed
from bestbefore.runtime import retry
from bestbefore.runtime.logs import describe, log, redact
from bestbefore.runtime.payload import MIB
from bestbefore.runtime.retry import Transient
from bestbefore.store.envelope import Envelope, read_meta, unwrap
from bestbefore.store.keys import BRIEF_LEASE_MS, DAMAGED_KEY, LOCK_PREFIX, new_lease
from bestbefore.store.protocol import (
    FORMAT,
    HURRIED_SECONDS,
    LARGE_BYTES,
    Backend,
    Drop,
    Keep,
    Lease,
    Listed,
    OlderFormat,
    Peeked,
    Put,
    Size,
    Unreadable,
    Value,
    VersionRows,
    Write,
)

T = TypeVar("T")

_WAIT_SECONDS = 12  # a little over a brief lease, whose holder may have died
_FIRST_TIMEOUT_SECONDS = 1.5  # doubled for each further try: a blip costs a run little
_PATIENT_PAUSE_SECONDS = 1
_MOST_MARKS = 1000  # every sweep reads them

Marks = dict[str, int]
"""By key, the `fetchedAt` of its damaged copy, or the number of its damaged served version. The
next publish thus outdates the mark.
"""


class WouldWait(Exception):
    """A hurried call did not succeed at once, and is to be repeated where it may take its time."""


@dataclass
class _Patience:
    """How long calls go on being tried, counted from the first failure in a row."""

    seconds: float
    ends: float | None = None  # in seconds of `time.monotonic()`

    def lasts(self) -> bool:
        self.ends = self.ends or time.monotonic() + self.seconds
        return time.monotonic() < self.ends


_patience: ContextVar[_Patience | None] = ContextVar("patience", default=None)


@contextmanager
def outlasting_outages(seconds: float) -> Iterator[None]:
    """Within this, a store that is away is waited for, so that a restart costs no answer."""
    token = _patience.set(_Patience(seconds))
    try:
        yield
    finally:
        _patience.reset(token)


class Store:
    """Made by `open_store`. Threads may share one; all but `close` is internal."""

    def __init__(self, backend: Backend, sleep: Callable[[float], None] = time.sleep) -> None:
        self.backend = backend
        self._sleep = sleep
        self._migrating = threading.Lock()
        self._hurried_threads: set[int] = set()
        self._is_struggling = False  # a hurried call has failed, and no other has succeeded since

    @contextmanager
    def hurried(self) -> Iterator[None]:
        """Within this, the thread's calls get one short try, and raise WouldWait if that fails."""
        if self._is_struggling:
            raise WouldWait
        self._hurried_threads.add(threading.get_ident())
        try:
            yield
        finally:
            self._hurried_threads.discard(threading.get_ident())

    def read(
        self, keys: Sequence[str], sized: Sequence[str] = ()
    ) -> tuple[list[Value], list[Size]]:
        """Return the values of `keys`, and the lengths of those of `sized` (0 where absent).

        A store of an older format is read as the migration would leave it.
        """
        values, sizes = self.read_unmigrated(keys, sized)
        if self.backend.format != FORMAT:
            from bestbefore.store.migration import migrated_value

            values = [migrated_value(self, *pair) for pair in zip(keys, values, strict=True)]
        return values, sizes

    def read_unmigrated(
        self, keys: Sequence[str], sized: Sequence[str] = ()
    ) -> tuple[list[Value], list[Size]]:
        return self._call("read", self.backend.read, keys, sized)

    def versions(self, key: str, loaded: Sequence[int], *, lists_all: bool) -> VersionRows:
        """Return the `loaded` versions with their contents; and, if asked, all others without."""
        rows = self._call(f"read {key}", self.backend.versions, key, loaded, lists_all)
        if self.backend.format == FORMAT:
            return rows
        from bestbefore.store.migration import migrated_versions

        pending = migrated_versions(self, key)
        rows = self._call(f"read {key}", self.backend.versions, key, loaded, lists_all)  # meanwhile
        return VersionRows(pending.versions | rows.versions, pending.contents | rows.contents)

    def listing(self, prefix: str = "") -> list[Listed]:
        return self._call(f"list {prefix}*", self.backend.listing, prefix)

    def value(self, key: str) -> Value:
        return self.read([key])[0][0]

    def record(self, key: str, kind: type[T]) -> T | None:
        """Return one of our records, as `decoded` gives it."""
        return decoded(self.value(key), kind, key)

    def entries(self, key: str, kind: type[T], last: int) -> list[T]:
        """Return the last entries of a list, oldest first."""
        found = self.raw_entries(key, last)
        return [entry for value in found if (entry := decoded(value, kind, key)) is not None]

    def raw_entries(self, key: str, last: int) -> list[bytes]:
        return self._call(f"read {key}", self.backend.entries, key, last)

    def peek(self, keys: Sequence[str]) -> list[Peeked]:
        """Return the values of `keys`, but only the ends of those that are large."""
        _, sizes = self.read([], keys)
        is_large = [isinstance(size, int) and size > LARGE_BYTES for size in sizes]
        small_keys = [key for key, large in zip(keys, is_large, strict=True) if not large]
        small_values = iter(self.read(small_keys)[0] if small_keys else [])
        return [
            self._call(f"read {key}", self.backend.peek, key) if large else next(small_values)
            for key, large in zip(keys, is_large, strict=True)
        ]

    def acquire(self, lease: Lease, keys: Sequence[str] = ()) -> list[Value] | None:
        """Take a lease and return the values of `keys`; or None, if someone else holds it."""
        return cast(list[Value] | None, self.acquire_and_peek(lease, keys, ()))

    def acquire_and_peek(
        self, lease: Lease, keys: Sequence[str], peeked: Sequence[str]
    ) -> list[Peeked] | None:
        """As `acquire`, and with the values of `peeked` after those of `keys`."""
        action = f"take {lease.key} and read the previous state"
        return self._call(action, self.backend.acquire, lease, keys, peeked)

    def renew(self, lease: Lease, writes: Sequence[Write] = ()) -> bool:
        """Extend a lease that is still ours. A lapsed one is never taken up again."""
        writes = [*writes, Keep(lease.key, lease.ms)]
        return self._call(f"renew {lease.key}", self.backend.write, lease, writes)

    def commit(self, lease: Lease, writes: Sequence[Write] = ()) -> bool:
        """Write and release the lease in one step, so that a repeat finds no lease and is void."""
        writes = [*writes, Drop(lease.key)]
        return self._call(f"write under {lease.key}", self.backend.write, lease, writes)

    def wait_for(self, lease: Lease, keys: Sequence[str]) -> list[Value]:
        """Take a lease that others hold only for a moment, and return the values of `keys`."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while (found := self.acquire(lease, keys)) is None:
            if time.monotonic() > deadline:
                raise StoreError(f"another process holds {lease.key}; try again")
            time.sleep(random.uniform(0.005, 0.05))
        return found

    def rewrite(self, key: str, now: int, writes_for: Callable[[Value], Sequence[Write]]) -> None:
        """Change one record under a brief lease of its own, or raise StoreError.

        `writes_for` is given its value, and returns first the `Put` of the new one.
        """
        lease = new_lease(LOCK_PREFIX + key, now, BRIEF_LEASE_MS)
        (value,) = self.wait_for(lease, [key])
        with self.released_on_error(lease):
            writes = writes_for(value)
        # An earlier try may have gone through, with only its reply lost.
        if not self.commit(lease, writes) and self.value(key) != cast(Put, writes[0]).value:
            raise StoreError("the store was too slow to take the change; try again")

    def release(self, lease: Lease) -> None:
        """Give up a lease. A failure is only logged, as the lease lapses anyway."""
        try:
            self.commit(lease)
        except StoreError as error:
            log.warning("%s could not be released, and will lapse: %s", lease.key, error)

    @contextmanager
    def released_on_error(self, lease: Lease) -> Iterator[None]:
        """Give up a lease if the block fails. If it succeeds, a commit follows and does that."""
        try:
            yield
        except BaseException:
            self.release(lease)
            raise

    def check_sizes(self, writes: Sequence[Write]) -> None:
        """Raise FetchError if a value is over the store's limit."""
        largest = self.backend.largest_value
        for write in writes:
            if isinstance(write, Put) and len(write.value) > largest:
                raise FetchError(
                    f"{write.key} would be {len(write.value) / MIB:.1f} MiB, over the store's limit"
                    f" of {largest // MIB} MiB; store less, or set keep_data = false"
                )

    def _call(self, action: str, method: Callable[..., T], *arguments: Any) -> T:
        """Every call goes through here, so none is without retries, and none fails unlogged."""
        if threading.get_ident() in self._hurried_threads:
            try:
                return method(*arguments, HURRIED_SECONDS)
            except OlderFormat as error:
                raise WouldWait from error
            except StoreError as error:
                log.debug("store: could not %s at once: %s", action, describe(error))
                self._is_struggling = True
                raise WouldWait from error
        tries, patience = 0, _patience.get()
        while True:
            try:
                result = method(*arguments, _FIRST_TIMEOUT_SECONDS * 2 ** min(tries, 3))
            except OlderFormat:
                from bestbefore.store.migration import migrate

                with self._migrating:
                    migrate(self)
            except StoreError as error:
                tries += 1
                cause, wait = describe(error), None
                if isinstance(error, Transient) and error.retry_after <= retry.LONGEST_RETRY_AFTER:
                    wait = retry.pause(tries, error.retry_after)
                    if patience and patience.lasts() and wait is None:
                        wait = max(_PATIENT_PAUSE_SECONDS, error.retry_after)
                if wait is None:
                    log.warning("store: gave up on try %d to %s: %s", tries, action, cause)
                    kind = StoreError if type(error) is Transient else type(error)
                    raise kind(f"the store {self} failed: {cause}") from error
                log.warning("store: failed to %s (%s); retrying in %.1f s", action, cause, wait)
                self._sleep(wait)
            else:
                self._is_struggling = False
                if patience:
                    patience.ends = None
                return result

    def close(self) -> None:
        self.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __str__(self) -> str:
        return redact(self.backend.name)


def decoded(value: Value, kind: type[T], key: str) -> T | None:
    """Return one of our records, or None. A damaged one is logged; the next write mends it."""
    if value is None:
        return None
    try:
        if isinstance(value, Unreadable):
            raise ValueError(value.reason)
        return msgspec.json.decode(value, type=kind)
    except ValueError as error:
        log.warning("%s is unreadable, and is passed over: %s", key, error)
        return None


def decoded_each(
    values: list[Value], kind: type[T], keys: list[str]
) -> list[T | Unreadable | None]:
    """Return many records of one kind: None where one is absent, Unreadable where it is damaged."""
    decode = msgspec.json.Decoder(kind).decode
    try:
        return [None if value is None else decode(value) for value in cast(Any, values)]
    except (ValueError, TypeError):  # one by one then, which logs the cause
        pairs = zip(values, keys, strict=True)
        return [None if v is None else decoded(v, kind, key) or Unreadable(key) for v, key in pairs]


def envelope_in(value: Value, key: str) -> Envelope | None:
    """Return the stored copy, or None if there is none. A damaged one raises StoreError."""
    try:
        if isinstance(value, Unreadable):
            raise ValueError(value.reason)
        return unwrap(value or b"")
    except ValueError as error:
        raise DamagedValue(f"the value under {key} is unreadable: {error}") from None


def check_arguments(store: object, *seeds: object) -> None:
    """Raise ConfigError if a public function was given a URL for a store, or a name for a seed."""
    if not isinstance(store, Store):
        raise ConfigError(f"store must come from open_store(url), and is a {type(store).__name__}")
    for seed in seeds:
        if not isinstance(seed, Seed):
            raise ConfigError(f"{seed!r} is not a Seed; pass the seed itself")


def marks_in(value: Value) -> Marks:
    return decoded(value, Marks, DAMAGED_KEY) or {}


def envelope_of(seed: Seed, value: Value, store: Store) -> Envelope | None:
    """As `envelope_in`, for a seed's payload. The damage that it raises is recorded."""
    try:
        return envelope_in(value, seed.key)
    except DamagedValue:
        record_damage(seed, store)
        raise


def record_damage(seed: Seed, store: Store) -> None:
    """Mark a seed's copy as damaged, unless it has been replaced meanwhile. Never raises."""
    with _logging_failure(seed.key):
        (raw_meta, value), _ = store.read([seed.meta_key, seed.key])
        meta = read_meta(raw_meta) if isinstance(raw_meta, bytes) else None
        if _is_damaged(value, seed.key):
            mark_damaged(seed.key, (meta and meta.fetched_at) or 0, store)


def mark_damaged(key: str, mark: int, store: Store) -> None:
    """Add to the `Marks`, so that the next run replaces what is damaged. Never raises."""

    def with_the_mark(marks: Value) -> list[Write]:
        latest = [*marks_in(marks).items(), (key, mark)][-_MOST_MARKS:]
        return [Put(DAMAGED_KEY, msgspec.json.encode(dict(latest)))]

    with _logging_failure(key):
        if marks_in(store.value(DAMAGED_KEY)).get(key) != mark:
            store.rewrite(DAMAGED_KEY, wall_ms(), with_the_mark)


@contextmanager
def _logging_failure(key: str) -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        log.warning("%s is damaged, and that could not be recorded: %s", key, error)


def _is_damaged(value: Value, key: str) -> bool:
    try:
        envelope_in(value, key)
    except DamagedValue:
        return True
    return False
