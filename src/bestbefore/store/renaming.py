"""`was`: moving what is stored under a seed's former name, once, and in one write."""

from collections.abc import Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from typing import get_args

import msgspec

from bestbefore.dates.moments import wall_ms
from bestbefore.errors import ReadOnlyStore, StoreFull
from bestbefore.model.alerting import Mute
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import log
from bestbefore.store.envelope import Envelope
from bestbefore.store.keys import (
    BRIEF_LEASE_MS,
    MUTES_KEY,
    MUTES_LOCK,
    WrittenBySweeps,
    keys_written_by_runs,
    new_lease,
    own_key,
    renamed_key,
    report_lock,
    run_lock,
)
from bestbefore.store.protocol import Drop, Move, Put, Value, Write
from bestbefore.store.store import Store, decoded, envelope_of
from bestbefore.verdict.records import Change


def carry_over(seed: Seed, store: Store) -> bool:
    """Move a renamed seed's past to its name. Return False if a run or a mute is in the way."""
    return not _not_carried_over([seed], store) or _move(seed, store)


def as_stored(seeds: Sequence[Seed], store: Store) -> Sequence[Seed]:
    """Carry the renamed seeds over, and return all of them, each under the name that has its data.

    So a reader needs neither to wait for a run under the former name, nor a store it can write.
    """
    unmoved = set()
    for seed in _not_carried_over(seeds, store):
        try:
            if not _move(seed, store):
                unmoved.add(seed.name)
        except (ReadOnlyStore, StoreFull) as error:
            log.warning("%s is still stored as %s: %s", seed.name, seed.was, error)
            unmoved.add(seed.name)
    return [seed.former() if seed.name in unmoved else seed for seed in seeds] if unmoved else seeds


def _not_carried_over(seeds: Sequence[Seed], store: Store) -> list[Seed]:
    """Return the renamed seeds that have not been carried over."""
    renamed = [seed for seed in seeds if seed.was]
    if not renamed:
        return []
    marks, _ = store.read([renamed_key(seed) for seed in renamed])
    return [s for s, mark in zip(renamed, marks, strict=True) if mark != _mark(s)]


def _mark(seed: Seed) -> bytes:
    return msgspec.json.encode(seed.was)


def _move(seed: Seed, store: Store) -> bool:
    """Return whether the seed is now carried over; False if another process holds a lease."""
    former, lock_of = seed.former(), report_lock if seed.watched else run_lock
    # With the same `key`, both names share their records, and a run is in nobody's way.
    shared = own_key(seed, "run") == own_key(former, "run")
    locks = [MUTES_LOCK] if shared else dict.fromkeys([lock_of(seed), lock_of(former), MUTES_LOCK])
    leases = [new_lease(lock, wall_ms(), BRIEF_LEASE_MS) for lock in locks]
    with ExitStack() as held:
        for lease in leases:
            if store.acquire(lease) is None:
                return False
            held.callback(store.release, lease)
        (mark, mutes), _ = store.read([renamed_key(seed), MUTES_KEY])
        if mark == _mark(seed):
            return True
        writes: list[Write] = [Put(renamed_key(seed), _mark(seed)), Drop(renamed_key(former))]
        writes += _mute_writes(seed, former, mutes)
        if not shared and _has_a_past(seed, store):
            log.warning("%s has a past of its own, so that of %s stays", seed.name, former.name)
        elif not shared:
            moves = zip(_keys(former), _keys(seed), strict=True)
            writes += [Move(old, new) for old, new in moves if old != new]
        # The first lease is the first to lapse, so while it is ours, so are the others.
        return store.renew(leases[0], writes)


def _has_a_past(seed: Seed, store: Store) -> bool:
    """Return whether the new name has something that the move would overwrite."""
    if seed.watched:
        _, sizes = store.read([], [own_key(seed, "run")])
        return any(sizes) or bool(store.entries(own_key(seed, "changes"), Change, 1))
    return any(store.read([], [seed.key])[1])


def _keys(seed: Seed) -> list[str]:
    """Return the keys that are ours to move. A watched seed's data is its writer's."""
    data = [own_key(seed, "watch")] if seed.watched else [seed.key, seed.meta_key]
    swept = [own_key(seed, kind) for kind in get_args(WrittenBySweeps)]
    return [*data, *keys_written_by_runs(seed), *swept]


def _mute_writes(seed: Seed, former: Seed, stored: Value) -> list[Write]:
    """Return the write that gives the seed the longest mute that it would lose by its new name,
    and the mutes of its parts.
    """
    mutes = decoded(stored, dict[str, Mute], MUTES_KEY) or {}
    lost = [
        mute
        for pattern, mute in mutes.items()
        if fnmatchcase(former.name, pattern) and not fnmatchcase(seed.name, pattern)
    ]
    of_parts = [name for name in mutes if name.startswith(f"{former.name}/")]
    if not (lost or of_parts):
        return []
    for name in of_parts:
        mutes.setdefault(seed.name + name.removeprefix(former.name), mutes.pop(name))
    if lost:
        mutes.pop(former.name, None)
        mutes[seed.name] = max([*lost, mutes.get(seed.name, lost[0])], key=lambda mute: mute.until)
    return [Put(MUTES_KEY, msgspec.json.encode(mutes))]


def read_envelope(seed: Seed, store: Store) -> Envelope | None:
    """Return the stored copy with its header, or None. A failed read raises StoreError."""
    (seed,) = as_stored([seed], store)
    return envelope_of(seed, store.value(seed.key), store)
