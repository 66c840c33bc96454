"""Holding a seed's alerts back for a while. Its status stays what it is."""

from collections.abc import Callable
from fnmatch import fnmatchcase

import msgspec

from bestbefore.core import declaration as valid
from bestbefore.core.routing import Mute, Selection
from bestbefore.dates.moments import SECOND
from bestbefore.errors import ConfigError, StoreError, nearest
from bestbefore.loading import Config
from bestbefore.runtime.logs import one_line
from bestbefore.stores.keys import MUTES_KEY, MUTES_LOCK
from bestbefore.stores.leases import new_lease, wait_for
from bestbefore.stores.protocol import Put
from bestbefore.stores.store import Store, decoded

Mutes = dict[str, Mute]  # by pattern


def mute(config: Config, pattern: str, duration: object, note: str, now: int) -> tuple[Mute, int]:
    """Store a mute. Return it, and the number of seeds that it covers."""
    covered = sum(map(Selection((pattern,)).covers, config.seeds))
    if not covered:
        raise ConfigError(f"no seed matches {pattern!r}; {nearest(pattern, config.by_name)}")
    new = Mute(now + valid.length(duration).ms, one_line(note, 200))
    _change(config.store, now, lambda mutes: mutes | {pattern: new})
    return new, covered


def unmute(config: Config, pattern: str, now: int) -> list[str]:
    """End the mute of that name, and any that the pattern matches. Return their patterns."""

    def is_meant(other: str) -> bool:
        return other == pattern or fnmatchcase(other, pattern)

    before = _change(config.store, now, lambda m: {p: m[p] for p in m if not is_meant(p)})
    return list(filter(is_meant, before))


def _change(store: Store, now: int, change: Callable[[Mutes], Mutes]) -> Mutes:
    """Apply `change` to the stored mutes under a lease. Return those in force before it."""
    lease = new_lease(MUTES_LOCK, now, 10 * SECOND)
    (value,) = wait_for(lease, [MUTES_KEY], store)
    stored = decoded(value, Mutes, MUTES_KEY) or {}
    before = {pattern: one for pattern, one in stored.items() if one.until > now}
    after = msgspec.json.encode(change(before))
    if not store.commit(lease, [Put(MUTES_KEY, after)]) and store.read([MUTES_KEY])[0] != [after]:
        raise StoreError("the store was too slow to take the change; try again")
    return before
