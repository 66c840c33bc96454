"""The keys that bestbefore keeps for itself, and the leases on them. They are part of the format.

A seed's data and meta are under its own settings, `key` and `meta_key`.
"""

import os
from base64 import b32encode
from typing import Literal, get_args

from bestbefore.dates.moments import SECOND
from bestbefore.model.seed import Seed
from bestbefore.store.protocol import Lease

OWN_PREFIX = "bestbefore:"
FORMAT_KEY = "bestbefore:format"
ADDED_KEY = "bestbefore:seeds"  # those that were added on the page
DAMAGED_KEY = "bestbefore:damaged"  # the copies that a read has found damaged
HOLDS_KEY = "bestbefore:holds"  # the hosts that have asked for a pause
LOGBOOK_KEY = "bestbefore:logbook"
SEED_NAMES_KEY = "bestbefore:logbook:names"  # apart, as it is long and seldom needed
MUTES_KEY = "bestbefore:mutes"
MUTE_CHANGES_KEY = "bestbefore:mutes:changes"  # of all seeds, as one pattern may cover thousands
OUTBOX_KEY = "bestbefore:outbox"
PROBED_PREFIX = "bestbefore:probed:"  # what `bestbefore.get` has found out about a source
VERSIONS_PREFIX = "bestbefore:versions:"
WORKERS_KEY = "bestbefore:workers"  # in the broker: each worker's concurrency

LOCK_PREFIX = "seed-lock:"
MIGRATION_LOCK = f"{LOCK_PREFIX}{FORMAT_KEY}"
DISPATCH_LOCK = f"{LOCK_PREFIX}bestbefore:dispatch"
MOVING_LOCK = f"{LOCK_PREFIX}bestbefore:moving"
MUTES_LOCK = f"{LOCK_PREFIX}{MUTES_KEY}"  # as `Store.rewrite` names it
SWEEP_LOCK = f"{LOCK_PREFIX}bestbefore:sweep"
DELIVERY_LOCK_PREFIX = f"{LOCK_PREFIX}bestbefore:delivery:"  # and a target's id

# The last run, all runs, the `PublishState`, the copies of the parts, all advances, the last
# answer that was not published, and the versions.
WrittenByRuns = Literal["run", "runs", "memory", "parts", "advances", "rejected", "versions"]
# The changes of status, the due moments that are settled, and a portal's present and past.
WrittenBySweeps = Literal["changes", "deadlines", "roll", "turns"]
BRIEF_LEASE_MS = 10 * SECOND  # outlasts the first three tries of a call to the store
LONGEST_LEASE_MS = 60 * SECOND  # how long a killed run may hold up its seed
WRONG_CLOCK_MS = 2 * LONGEST_LEASE_MS  # a lease that ends later was set by a fast clock


def own_key(seed: Seed, kind: WrittenByRuns | WrittenBySweeps | Literal["watch"]) -> str:
    """Return the key of one of a seed's records; `watch` is its `Watch`.

    Watched seeds may share a data key and yet have different budgets, so theirs go by name.
    """
    if seed.watched:
        return f"bestbefore:{kind}:watched:{seed.name}"
    return f"bestbefore:{kind}:{seed.key}"


def keys_written_by_runs(seed: Seed) -> list[str]:
    """Return the keys of all that a seed's runs record beside its data."""
    return [own_key(seed, kind) for kind in get_args(WrittenByRuns)]


def renamed_key(seed: Seed) -> str:
    """Return the key that holds the former name which a seed has been carried over from."""
    return f"bestbefore:renamed:{seed.name}"


def run_lock(seed: Seed) -> str:
    """Return the key of the lease on a seed's runs. JavaScript seeders take the same one."""
    return LOCK_PREFIX + seed.meta_key.removeprefix("seed-meta:")


def report_lock(seed: Seed) -> str:
    """Return the key of the lease under which an outside job's report is recorded."""
    return f"{LOCK_PREFIX}bestbefore:report:{seed.name}"


def new_lease(key: str, now: int, ms: int = LONGEST_LEASE_MS) -> Lease:
    """Return a lease on a lock's key, not yet taken, that lapses after `ms` unless renewed."""
    suffix = b32encode(os.urandom(5))[:6].decode().lower()
    return Lease(key, f"{now}-{suffix}", ms)


def lease_on(seed: Seed, now: int) -> Lease:
    """Return a lease for one run. A frequent seed's is short, so a killed run costs few turns."""
    ms = min(max(seed.schedule.two_runs().ms // 4, BRIEF_LEASE_MS), LONGEST_LEASE_MS)
    return new_lease(run_lock(seed), now, ms)
