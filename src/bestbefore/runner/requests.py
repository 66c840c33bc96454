"""Asking for a run. The request is kept in the seed's record, where every scheduler finds it."""

from msgspec.json import encode
from msgspec.structs import replace

from bestbefore.core.records import RunRecord
from bestbefore.core.seed import Seed
from bestbefore.errors import StoreError, Unusable
from bestbefore.stores.keys import own_key, run_lock
from bestbefore.stores.leases import BRIEF_LEASE_MS, new_lease, release
from bestbefore.stores.protocol import Put
from bestbefore.stores.renaming import as_stored
from bestbefore.stores.store import Store, decoded


def request_run(seed: Seed, store: Store, now: int) -> bool:
    """Make a seed due until it has run. Return False, and change nothing, if it is running."""
    if seed.watched:
        raise Unusable(f"{seed.name} is only watched: another program runs it")
    (seed,) = as_stored([seed], store)
    key, lease = own_key(seed, "run"), new_lease(run_lock(seed), now, BRIEF_LEASE_MS)
    if (found := store.acquire(lease, [key])) is None:
        return False
    if (record := decoded(found[0], RunRecord, key)) is None:  # it has never run, so it is due
        release(lease, store)
        return True
    requested = encode(replace(record, requested_after=record.last.id))
    if not store.commit(lease, [Put(key, requested)]) and store.read([key])[0] != [requested]:
        raise StoreError("the store was too slow to take the request; try again")
    return True
