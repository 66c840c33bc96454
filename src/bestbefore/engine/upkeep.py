"""Changes to a seed's state that are no run: asking for one, and forgetting what is stored."""

from collections.abc import Mapping

import msgspec
from msgspec.json import encode
from msgspec.structs import replace

from bestbefore.engine.copies import drops
from bestbefore.engine.previous import Previous, keeps_part_copies
from bestbefore.errors import ConfigError, IsRunning, OnlyWatched, StoreError, nearest
from bestbefore.model.seed import Seed
from bestbefore.store.envelope import meta_ttl, mirror_of, wrap
from bestbefore.store.keys import keys_written_by_runs, own_key, run_lock
from bestbefore.store.leases import BRIEF_LEASE_MS, lease_on, new_lease, release, released_on_error
from bestbefore.store.protocol import Drop, Put, Write
from bestbefore.store.renaming import as_stored, carry_over
from bestbefore.store.store import Store, decoded
from bestbefore.verdict.records import RunRecord


def request_run(seed: Seed, store: Store, now: int) -> bool:
    """Make a seed due until it has run. Return False, and change nothing, if it is running."""
    if seed.watched:
        raise OnlyWatched(seed.name)
    (seed,) = as_stored([seed], store)
    key, lease = own_key(seed, "run"), new_lease(run_lock(seed), now, BRIEF_LEASE_MS)
    if (found := store.acquire(lease, [key])) is None:
        return False
    if (record := decoded(found[0], RunRecord, key)) is None:  # it has never run, so it is due
        release(lease, store)
        return True
    requested = encode(replace(record, requested_after=record.last.id))
    if not store.commit(lease, [Put(key, requested)]) and store.value(key) != requested:
        raise StoreError("the store was too slow to take the request; try again")
    return True


def forget(seed: Seed, part: str | None, store: Store, now: int) -> None:
    """Drop what is stored for a seed, or for one of its parts. A watched seed's data stays."""
    lease = lease_on(seed, now)
    if not carry_over(seed, store) or (found := store.acquire(lease, Previous.keys(seed))) is None:
        raise IsRunning(seed.name)
    with released_on_error(lease, store):
        stored = Previous(seed, found)
        writes = _seed_writes(seed, stored) if part is None else _part_writes(seed, part, stored)
    # An earlier try may have gone through, with only its reply lost.
    expected = writes[0].value if isinstance(writes[0], Put) else None
    if not store.commit(lease, writes) and store.value(writes[0].key) != expected:
        raise IsRunning(seed.name)


def _seed_writes(seed: Seed, previous: Previous) -> list[Write]:
    data = [seed.key, seed.meta_key, *previous.memory.extra_keys]
    keys = [*keys_written_by_runs(seed), *([own_key(seed, "watch")] if seed.watched else data)]
    return [*map(Drop, keys), *drops(previous.memory.earlier)]


def _part_writes(seed: Seed, part: str, previous: Previous) -> list[Write]:
    envelope, parts = previous.envelope, previous.meta.parts or {}
    if seed.watched:
        raise ConfigError("it is only watched, so its parts are its writer's", seed=seed.name)
    if part not in parts or not (envelope and envelope.header):
        raise ConfigError(f"it has no stored part {part!r}; {nearest(part, parts)}", seed=seed.name)
    header = envelope.header | {"parts": _without(envelope.header["parts"], part)}
    ttl = seed.ttl_ms
    writes: list[Write] = [
        Put(seed.meta_key, mirror_of(header), meta_ttl(ttl)),
        Put(seed.key, wrap(header, envelope.payload), ttl),
    ]
    if keeps_part_copies(seed) and (copies := previous.copies()):
        writes.append(Put(own_key(seed, "parts"), msgspec.json.encode(_without(copies, part))))
    if previous.record:
        record = replace(previous.record, failing=_without(previous.record.failing, part))
        writes.append(Put(own_key(seed, "run"), msgspec.json.encode(record)))
    return writes


def _without(table: Mapping[str, object], name: str) -> dict[str, object]:
    return {other: value for other, value in table.items() if other != name}
