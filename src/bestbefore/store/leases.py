"""The lease, which alone puts the runs of a seed in order."""

import os
import random
import time
from base64 import b32encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bestbefore.dates.moments import SECOND
from bestbefore.errors import StoreError
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import log
from bestbefore.store.keys import run_lock
from bestbefore.store.protocol import Lease, Value
from bestbefore.store.store import Store

BRIEF_LEASE_MS = 10 * SECOND  # outlasts the first three tries of a call to the store
LONGEST_LEASE_MS = 60 * SECOND  # how long a killed run may hold up its seed
_WAIT_SECONDS = 12  # a little over a brief lease, whose holder may have died


def new_lease(key: str, now: int, ms: int = LONGEST_LEASE_MS) -> Lease:
    """Return a lease on a lock's key, not yet taken, that lapses after `ms` unless renewed."""
    suffix = b32encode(os.urandom(5))[:6].decode().lower()
    return Lease(key, f"{now}-{suffix}", ms)


def lease_on(seed: Seed, now: int) -> Lease:
    """Return a lease for one run. A frequent seed's is short, so a killed run costs few turns."""
    ms = min(max(seed.schedule.two_runs().ms // 4, BRIEF_LEASE_MS), LONGEST_LEASE_MS)
    return new_lease(run_lock(seed), now, ms)


def wait_for(lease: Lease, keys: Sequence[str], store: Store) -> list[Value]:
    """Take a lease that others hold only for a moment, and return the values of `keys`."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while (found := store.acquire(lease, keys)) is None:
        if time.monotonic() > deadline:
            raise StoreError(f"another process holds {lease.key}; try again")
        time.sleep(random.uniform(0.005, 0.05))
    return found


@contextmanager
def released_on_error(lease: Lease, store: Store) -> Iterator[None]:
    """Give up a lease if the block fails. If it succeeds, a commit follows and does that."""
    try:
        yield
    except BaseException:
        release(lease, store)
        raise


def release(lease: Lease, store: Store) -> None:
    """Give up a lease. A failure is only logged, as the lease lapses anyway."""
    try:
        store.commit(lease)
    except StoreError as error:
        log.warning("%s could not be released, and will lapse: %s", lease.key, error)
