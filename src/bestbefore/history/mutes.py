"""When a seed, or a part of it, was muted and unmuted."""

from fnmatch import fnmatchcase
from typing import Any

from bestbefore.core.part_mutes import split_part
from bestbefore.core.records import HISTORY_LIMIT, MuteChange
from bestbefore.core.seed import Seed
from bestbefore.dates.moments import iso
from bestbefore.stores.keys import MUTE_CHANGES_KEY
from bestbefore.stores.store import Store


def mute_changes(seed: Seed, store: Store) -> list[MuteChange]:
    """Return the changes that concern a seed, under its name or its former one, oldest first."""
    names = [seed.name, seed.was] if seed.was else [seed.name]
    return [
        change
        for change in store.entries(MUTE_CHANGES_KEY, MuteChange, HISTORY_LIMIT)
        if any(fnmatchcase(name, split_part(change.name)[0]) for name in names)
    ]


def mute_change_to_dict(change: MuteChange) -> dict[str, Any]:
    until = iso(change.until) if change.until else None
    return {"at": iso(change.at), "name": change.name, "until": until, "note": change.note}
