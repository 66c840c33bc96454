"""Copying all that one store holds into another, and checking the copy."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import msgspec
from xxhash import xxh3_128

from bestbefore.dates.moments import wall_ms
from bestbefore.dates.words import listed
from bestbefore.errors import ConfigError, RequestTooLarge, StoreError, Unusable
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import log
from bestbefore.runtime.payload import MIB
from bestbefore.store.keys import (
    LOCK_PREFIX,
    MOVING_LOCK,
    OWN_PREFIX,
    VERSIONS_PREFIX,
    WORKERS_KEY,
    new_lease,
    own_key,
)
from bestbefore.store.protocol import (
    LARGE_BYTES,
    Append,
    Drop,
    ExpireWith,
    Listed,
    Put,
    PutVersion,
    Unreadable,
    Write,
)
from bestbefore.store.store import Store
from bestbefore.verdict.records import PublishState, Version

_OUR_PREFIXES = (OWN_PREFIX, "seed:", "seed-meta:")
_CLAIM_KEY = "bestbefore:moving"
_LIFETIME_KEY = f"{_CLAIM_KEY}:lifetime"  # lends its time to live to some versions
_NOT_MOVED = (LOCK_PREFIX, WORKERS_KEY, _CLAIM_KEY, "bestbefore:earlier:")  # the last, as versions
_MEMORY_PREFIX, _RUNS_PREFIX = "bestbefore:memory:", "bestbefore:runs:"
_ALL_ENTRIES = 10**9
_AT_ONCE, _BYTES_AT_ONCE = 200, 2 * MIB  # keys to read, or writes to make


@dataclass
class Moved:
    """How many `versions`, `runs` and other `records` were copied.

    `unreadable` names what the old store could not give. The seeds `over_keep_size` have more
    earlier versions than the new kind of store keeps by default.
    """

    versions: int = 0
    runs: int = 0
    records: int = 0
    unreadable: list[str] = field(default_factory=list)
    over_keep_size: list[str] = field(default_factory=list)


def copy_store(source: Store, target: Store, seeds: Sequence[Seed]) -> Moved:
    """Copy everything to an empty store. If that fails, it is empty again."""
    if str(source) == str(target):
        raise ConfigError(f"{target} is the store that is in use; give the URL of a new one")
    keys, moved, sizes = _keys_to_move(source, seeds), Moved(), Counter[str]()
    if not keys:
        raise Unusable(f"{source} holds nothing to move")
    _claim(target)
    try:
        writes = _counted(_writes(source, keys, moved.unreadable), target, moved, sizes)
        _write_all(target, chain(writes, _lifetimes(keys)))
        then = _digests(source, _keys_to_move(source, seeds))
        now = _digests(target, _keys_to_move(target, seeds))
        if differing := sorted({key for key, _ in then.items() ^ now.items()}):
            raise Unusable(
                f"the copy differs in {listed(differing, 3)}, and was removed; stop all that"
                f" writes to {source}, and try again"
            )
        _write_all(target, iter([Drop(_CLAIM_KEY)]))
    except BaseException:
        try:
            _write_all(target, map(Drop, [*(one.key for one in keys), _CLAIM_KEY]))
        except StoreError as error:
            log.error("%s holds a part of the copy, and must be emptied: %s", target, error)
        raise
    for seed in seeds:
        most_bytes = seed.most_kept_bytes(target.backend.default_keep_size)
        if most_bytes is not None and sizes[own_key(seed, "versions")] > most_bytes:
            moved.over_keep_size.append(seed.name)
    return moved


def _claim(target: Store) -> None:
    """Raise unless a store is empty; and make it not so for any other move."""
    target.wait_for(lease := new_lease(MOVING_LOCK, wall_ms()), [])
    with target.released_on_error(lease):
        if held := [one.key for one in target.listing() if not one.key.startswith(LOCK_PREFIX)]:
            raise ConfigError(f"{target} is not empty: it holds {listed(held, 3)}")
        target.commit(lease, [Put(_CLAIM_KEY, b"1")])


def _keys_to_move(store: Store, seeds: Sequence[Seed]) -> list[Listed]:
    """Return every key that lasts; of a store that others may use, those that are ours."""
    found = {one.key: one for one in store.listing()}
    named = {key for seed in seeds for key in (seed.key, seed.meta_key)}
    for key in [
        key.removeprefix(_MEMORY_PREFIX) for key in found if key.startswith(_MEMORY_PREFIX)
    ]:
        memory = store.record(_MEMORY_PREFIX + key, PublishState) or PublishState()
        named |= {key, *memory.extra_keys}
        if memory.versions.last:  # which a store of format 1 does not list
            versions = Listed(
                VERSIONS_PREFIX + key, "versions", (key in found and found[key].ttl) or None
            )
            found.setdefault(versions.key, versions)
    return [
        one
        for key, one in found.items()
        if key in named or key.startswith(_OUR_PREFIXES) or not store.backend.is_shared
        if one.kind != "other" and not key.startswith(_NOT_MOVED)
    ]


def _writes(
    store: Store, keys: Sequence[Listed], unreadable: list[str]
) -> Iterator[Put | Append | PutVersion]:
    """Yield what would put these keys in another store. At most one large value is held."""
    values = [one for one in keys if one.kind == "value"]
    for start in range(0, len(values), _AT_ONCE):
        batch = values[start : start + _AT_ONCE]
        _, sizes = store.read([], [one.key for one in batch])
        pairs = zip(batch, sizes, strict=True)
        small = [one.key for one, size in pairs if isinstance(size, int) and size <= LARGE_BYTES]
        read = dict(zip(small, store.read(small)[0], strict=True))
        for key, _, ttl in batch:
            value = read[key] if key in read else store.value(key)
            if isinstance(value, Unreadable):
                unreadable.append(key)
            elif value is not None:
                yield Put(key, value, ttl)
    for key, kind, _ in keys:
        if kind == "list":
            yield from (
                Append(key, one, _ALL_ENTRIES) for one in store.raw_entries(key, _ALL_ENTRIES)
            )
        elif kind == "versions":
            for number in sorted(store.versions(key, [], lists_all=True).versions):
                rows, contents = store.versions(key, [number], lists_all=False)
                version, content = rows.get(number), contents.get(number)
                if isinstance(version, Version) and isinstance(content, bytes):
                    yield PutVersion(key, version, content)
                else:
                    unreadable.append(f"version {number} under {key}")


def _content(write: Write) -> bytes:
    if isinstance(write, PutVersion):
        return write.content or b""
    return write.value if isinstance(write, Put | Append) else b""


def _counted(
    writes: Iterator[Put | Append | PutVersion], target: Store, moved: Moved, sizes: Counter[str]
) -> Iterator[Write]:
    """Yield the writes, and add to `sizes` the bytes of the earlier versions under each key."""
    for write in writes:
        largest = target.backend.largest_value
        if isinstance(write, PutVersion):
            largest = target.backend.largest_content
            moved.versions += 1
            sizes[write.key] += write.version.size * (write.version.state != "served")
        elif write.key.startswith(_RUNS_PREFIX):
            moved.runs += 1
        else:
            moved.records += 1
        if len(_content(write)) > largest:
            raise RequestTooLarge(
                f"{write.key} is over the {largest // MIB} MiB that {target} takes"
            )
        yield write


def _lifetimes(keys: Sequence[Listed]) -> Iterator[Write]:
    for key, kind, ttl in keys:
        if kind == "versions" and ttl:
            yield from (Put(_LIFETIME_KEY, b"", ttl), ExpireWith(key, _LIFETIME_KEY))
    yield Drop(_LIFETIME_KEY)


def _write_all(store: Store, writes: Iterator[Write]) -> None:
    """Each batch has a lease of its own, so that one whose reply is lost is not applied twice."""

    def commit(batch: list[Write]) -> None:
        store.wait_for(lease := new_lease(MOVING_LOCK, wall_ms()), [])
        with store.released_on_error(lease):
            store.commit(lease, batch)  # False after a lost reply too; the check will tell

    batch, size = list[Write](), 0
    for write in writes:
        if batch and (len(batch) == _AT_ONCE or size + len(_content(write)) > _BYTES_AT_ONCE):
            commit(batch)
            batch, size = [], 0
        batch.append(write)
        size += len(_content(write))
    commit(batch)


def _digests(store: Store, keys: Sequence[Listed]) -> dict[str, bytes]:
    """Return a digest of all that is under each key."""
    digests: dict[str, bytes] = {}
    for write in _writes(store, keys, []):
        row = write.version if isinstance(write, PutVersion) else None
        digest = xxh3_128(digests.get(write.key, b"") + msgspec.json.encode(row))
        digest.update(_content(write))
        digests[write.key] = digest.digest()
    return digests
