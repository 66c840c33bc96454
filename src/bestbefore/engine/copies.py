"""Earlier copies. A publish renames the keys of the copy that it replaces, and sends none again."""

from typing import NamedTuple

from bestbefore.data.digests import copy_digest
from bestbefore.engine.previous import Previous
from bestbefore.engine.state import NewCopy
from bestbefore.errors import ConfigError, Unusable
from bestbefore.model.seed import Seed
from bestbefore.store.keys import earlier_key, own_key
from bestbefore.store.protocol import Drop, Keep, Move, Write
from bestbefore.verdict.records import EarlierCopy


class CopyPlan(NamedTuple):
    """The earlier copies after a publish, newest first, and the writes that must precede it."""

    kept: list[EarlierCopy]
    writes: list[Write]


def plan_copies(seed: Seed, previous: Previous, new: NewCopy | None, now: int) -> CopyPlan:
    """Return the plan for a publish, or for a 304. Only a copy that is changed is kept."""
    copies, moves = previous.memory.earlier, []
    number = seed.keep if seed.keep_data else 0
    if number and previous.is_kept and new and _digest_of_served(seed, previous) != new.copy_digest:
        state = own_key(seed, "run"), own_key(seed, "memory"), own_key(seed, "parts")
        replaced = [key for key in new.extra_keys if key in previous.memory.extra_keys]
        serial = max([now, *(copy.serial + 1 for copy in copies)])
        copy = EarlierCopy(serial, [seed.key, seed.meta_key, *state, *replaced])
        copies, moves = [copy, *copies], [Move(key, earlier_key(serial, key)) for key in copy.keys]
    kept = copies[:number]
    return CopyPlan(kept, [*drops(copies[number:]), *moves, *keep_alive(seed, kept)])


def _digest_of_served(seed: Seed, previous: Previous) -> str:
    if previous.memory.copy_digest and previous.is_ours:
        return previous.memory.copy_digest
    assert previous.envelope
    return copy_digest(seed.ignore, previous.envelope.payload, in_parts=bool(seed.parts))


def drops(copies: list[EarlierCopy]) -> list[Write]:
    """Return the writes that delete these copies."""
    return [Drop(key) for copy in copies for key in keys_of(copy)]


def keep_alive(seed: Seed, copies: list[EarlierCopy]) -> list[Write]:
    """Return the writes that make these copies last as long as the served one."""
    return [Keep(key, seed.ttl_ms) for copy in copies if seed.ttl for key in keys_of(copy)]


def keys_of(copy: EarlierCopy) -> list[str]:
    """Return where a copy's values are now, in the order of `copy.keys`."""
    return [earlier_key(copy.serial, key) for key in copy.keys]


def nth_earlier(seed: Seed, copies: list[EarlierCopy], back: int) -> EarlierCopy:
    """Return the copy so many back, counted from 1. Raises Unusable if it is not kept."""
    if back < 1:
        raise ConfigError("--back must be at least 1")
    if not (copies or seed.keep_data):
        raise Unusable(f"{seed.name} has no copies, as it is only judged (keep_data = false)")
    if back > len(copies):
        held = {0: "no earlier copy", 1: "one earlier copy"}.get(
            len(copies), f"{len(copies)} earlier copies"
        )
        raise Unusable(
            f"{seed.name} has {held}; a new one is kept when its data changes (keep = {seed.keep})"
        )
    return copies[back - 1]
