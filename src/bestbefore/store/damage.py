"""Recording that a read has met a damaged payload, since a report reads none and cannot tell."""

import time

import msgspec

from bestbefore.dates.moments import SECOND
from bestbefore.errors import DamagedValue, StoreError
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import log
from bestbefore.store.envelope import Envelope, read_meta
from bestbefore.store.keys import DAMAGED_KEY, DAMAGED_LOCK
from bestbefore.store.leases import BRIEF_LEASE_MS, new_lease, wait_for
from bestbefore.store.protocol import Put, Value
from bestbefore.store.store import Store, decoded, envelope_in

_MOST_MARKS = 1000  # every sweep reads them

Marks = dict[str, int]
"""By data key, the `fetchedAt` of its damaged copy. The next publish thus outdates the mark."""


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
    try:
        (marks, raw_meta, value), _ = store.read([DAMAGED_KEY, seed.meta_key, seed.key])
        meta = read_meta(raw_meta) if isinstance(raw_meta, bytes) else None
        fetched_at = (meta and meta.fetched_at) or 0
        if marks_in(marks).get(seed.key) == fetched_at or not _is_damaged(value, seed.key):
            return
        lease = new_lease(DAMAGED_LOCK, round(time.time() * SECOND), BRIEF_LEASE_MS)
        (marks,) = wait_for(lease, [DAMAGED_KEY], store)
        latest = [*marks_in(marks).items(), (seed.key, fetched_at)][-_MOST_MARKS:]
        store.commit(lease, [Put(DAMAGED_KEY, msgspec.json.encode(dict(latest)))])
    except StoreError as error:
        log.warning("%s is damaged, and that could not be recorded: %s", seed.key, error)


def _is_damaged(value: Value, key: str) -> bool:
    try:
        envelope_in(value, key)
    except DamagedValue:
        return True
    return False
