"""What a run writes, and the one atomic step in which it does so."""

from msgspec.json import encode

from bestbefore.dates.moments import CLOCK_TOLERANCE_MS, SECOND
from bestbefore.engine.fetching import Merge
from bestbefore.engine.new_copy import Payloads
from bestbefore.engine.previous import Previous, keeps_part_copies
from bestbefore.engine.state import SeedState, Step
from bestbefore.errors import StoreError
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import SeedLog
from bestbefore.store.envelope import head_for, header_of, meta_ttl, mirror_of, wrap
from bestbefore.store.keys import HOLDS_KEY, own_key
from bestbefore.store.protocol import (
    Append,
    Drop,
    ExpireWith,
    Keep,
    Lease,
    Put,
    Splice,
    Value,
    Write,
)
from bestbefore.store.store import Store, decoded
from bestbefore.verdict.records import HISTORY_LIMIT, Advance, Attempt, RunRecord

_RUNS_TO_SEARCH = 20  # for our own, after a lost reply; others may have run since
_FREQUENT_MS = 10 * SECOND  # runs closer than this say little each, and would churn the store


def copy_writes(
    seed: Seed, state: SeedState, payloads: Payloads | None, previous: Previous
) -> list[Write]:
    """Return the writes of a new copy; or, after a 304, of a new header for the stored one.

    Extra keys that are not written are kept alive.
    """
    assert state.meta
    header, ttl = header_of(state.meta, seed.schema_version), seed.ttl_ms
    extras = payloads.extra_envelopes if payloads else {}
    tail_size = previous.memory.payload_size + len(b"}")
    renewal: list[Write] = [Splice(seed.key, head_for(header), tail_size), Keep(seed.key, ttl)]
    return [
        *([Put(seed.key, wrap(header, payloads.data), ttl)] if payloads else renewal),
        Put(seed.meta_key, mirror_of(header), meta_ttl(ttl)),
        *(Put(key, value, ttl) for key, value in extras.items()),
        *(Keep(key, ttl) for key in previous.memory.extra_keys if key not in extras),
    ]


def publish_writes(
    seed: Seed, state: SeedState, payloads: Payloads | None, previous: Previous, merge: Merge
) -> list[Write]:
    """Return all that a publish writes, but for its versions and its record."""
    writes = copy_writes(seed, state, payloads, previous)
    if not seed.keep_data:  # it may be from when the data was kept
        writes.append(Drop(own_key(seed, "rejected")))
    if keeps_part_copies(seed):
        writes.append(Put(own_key(seed, "parts"), encode(merge.copies)))
    elif previous.memory.turns:
        writes.append(Drop(own_key(seed, "parts")))
    return writes


def expiry_write(seed: Seed, *, has_copy: bool = True) -> ExpireWith:
    """Return the write that makes the versions last as long as the copy, or the refused answer."""
    return ExpireWith(
        own_key(seed, "versions"), seed.key if has_copy else own_key(seed, "rejected")
    )


def upkeep_writes(seed: Seed, previous: Previous) -> list[Write]:
    """Return a failed run's writes: they keep the last good copy alive, and its meta true to it."""
    if not previous.has_copy:
        return []
    ttl = seed.ttl_ms
    writes: list[Write] = [Keep(key, ttl) for key in (seed.key, *previous.memory.extra_keys)]
    if not previous.is_unloaded and previous.envelope and (header := previous.envelope.header):
        mirror = mirror_of(header, replacing=previous.raw_meta)
        if mirror != previous.raw_meta:
            return [*writes, Put(seed.meta_key, mirror, meta_ttl(ttl))]
    return [*writes, Keep(seed.meta_key, meta_ttl(ttl))]


def commit(step: Step, store: Store, lease: Lease, writes: list[Write]) -> RunRecord | None:
    """Store the state after a step with `writes`, release the lease, and return the record.

    Returns None if the lease had lapsed, and nothing was written.
    """
    if step.wants_advances:
        try:
            stored = store.entries(own_key(step.seed, "advances"), Advance, HISTORY_LIMIT)
            step = step.again(advances=[advance.at for advance in stored])
        except StoreError as error:
            SeedLog(step.seed.name).warning("its silence budget stays as it was: %s", error)
    seed, before, after = step.seed, step.before, step.after
    record, runs, advances = after.record, own_key(seed, "runs"), own_key(seed, "advances")
    assert record
    last, is_frequent = record.last, seed.schedule.two_runs().ms < 2 * _FREQUENT_MS
    limit = HISTORY_LIMIT // 10 if is_frequent else HISTORY_LIMIT
    writes = [
        *writes,
        Put(own_key(seed, "memory"), encode(after.memory)),
        Append(runs, encode(last), limit),
    ]
    if not record.failures:
        if record.advance_seen and last.advanced_at == last.at:
            writes.append(Append(advances, encode(Advance(last.at, last.newest_item_at)), limit))
        if before.memory.progress and before.memory.source != after.memory.source:
            writes.append(Drop(advances))  # they were another source's
    is_written = store.commit(lease, [*writes, Put(own_key(seed, "run"), encode(record))])
    return record if is_written or was_recorded(seed, store, lease) else None


def was_recorded(seed: Seed, store: Store, lease: Lease) -> bool:
    """Return whether a lease's write went through after all, and only its reply was lost."""
    runs = store.entries(own_key(seed, "runs"), Attempt, _RUNS_TO_SEARCH)
    return any(run.id == lease.holder for run in runs)


def holds_in(value: Value, now: int) -> dict[str, int]:
    """Return the milliseconds that are left of each hold, by `host_id`."""
    spans = decoded(value, dict[str, tuple[int, int]], HOLDS_KEY) or {}
    return {
        host: until - now
        for host, (since, until) in spans.items()
        if since - CLOCK_TOLERANCE_MS <= now < until
    }


def holds_write(store: Store, asked: dict[str, int], now: int) -> Put:
    """Return the write that adds holds of so many milliseconds to those that are stored."""
    holds = holds_in(store.value(HOLDS_KEY), now) | asked  # other runs may have added theirs
    return Put(HOLDS_KEY, encode({host: (now, now + ms) for host, ms in holds.items()}))
