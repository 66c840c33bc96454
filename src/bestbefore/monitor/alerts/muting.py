"""Holding a seed's alerts back for a while. Its status stays what it is."""

from collections.abc import Callable
from fnmatch import fnmatchcase

import msgspec

from bestbefore.config import Config
from bestbefore.errors import ConfigError, StoreError, nearest
from bestbefore.model.alerting import Mute, Selection
from bestbefore.model.budget import plain_length
from bestbefore.monitor.report import report_on
from bestbefore.runtime.logs import one_line
from bestbefore.store.keys import MUTE_CHANGES_KEY, MUTES_KEY
from bestbefore.store.protocol import Append, Put, Value, Write
from bestbefore.store.store import Store, decoded
from bestbefore.verdict.mutes import split_part
from bestbefore.verdict.records import HISTORY_LIMIT, MuteChange

Mutes = dict[str, Mute]  # by pattern, or by SEED/PART


def mute(config: Config, pattern: str, duration: object, note: str, now: int) -> tuple[Mute, int]:
    """Store a mute of a pattern or of `SEED/PART`. Return it, and how many seeds it concerns."""
    name, part = split_part(pattern)
    if part is not None:
        _check_part(config, name, part)
        covered = 1
    elif not (covered := sum(map(Selection((pattern,)).covers, config.seeds))):
        raise ConfigError(f"no seed matches {pattern!r}; {nearest(pattern, config.by_name)}")
    new = Mute(now + plain_length(duration).ms, one_line(note, 200))
    _change(config.store, now, lambda mutes: mutes | {pattern: new})
    return new, covered


def unmute(config: Config, pattern: str, now: int) -> list[str]:
    """End the mute of that name, and any of seeds that the pattern matches. Return their names.

    `SEED/PART` is taken letter for letter, but `SEED/*` ends the mutes of all the seed's parts.
    Raises ConfigError if no mute ended and there is no such seed or part.
    """
    name, part = split_part(pattern)

    def is_meant(other: str) -> bool:
        other_name, other_part = split_part(other)
        if other_part is None:
            return other == pattern or fnmatchcase(other, pattern)
        return other_name == name and part in (other_part, "*")

    before = _change(config.store, now, lambda m: {p: m[p] for p in m if not is_meant(p)})
    ended = list(filter(is_meant, before))
    if not ended and part is not None and part != "*":
        _check_part(config, name, part)
    elif not ended and "*" not in name:
        config.named([name])
    return ended


def restore(store: Store, lost: Mutes, now: int) -> None:
    """Put back the mutes that a wiped store had, and that have not ended or been set anew."""
    lasting = {pattern: one for pattern, one in lost.items() if one.until > now}
    _change(store, now, lambda mutes: lasting | mutes)


def _check_part(config: Config, name: str, part: str) -> None:
    """Raise ConfigError unless a seed of this very name has this part."""
    if name not in config.by_name:
        raise ConfigError(f"no seed is named {name!r}; {nearest(name, config.by_name)}")
    check = report_on(config, [config.by_name[name]]).checks[name]
    if check.status == "REDIS_PARTIAL":
        raise StoreError(f"the parts of {name} are not known. {check.reason}")
    if not check.parts:
        raise ConfigError("it has no parts, or none has been published yet", seed=name)
    if part not in check.parts:
        listing = f"`bestbefore status {name} --parts` lists them"
        raise ConfigError(f"it has no part {part!r}; {listing}", seed=name)


def _change(store: Store, now: int, change: Callable[[Mutes], Mutes]) -> Mutes:
    """Apply `change` to the stored mutes under a lease. Return those in force before it."""
    before: Mutes = {}

    def writes_for(value: Value) -> list[Write]:
        stored = decoded(value, Mutes, MUTES_KEY) or {}
        before.update((pattern, one) for pattern, one in stored.items() if one.until > now)
        after = change(before)
        return [Put(MUTES_KEY, msgspec.json.encode(after)), *_history_writes(before, after, now)]

    store.rewrite(MUTES_KEY, now, writes_for)
    return before


def _history_writes(before: Mutes, after: Mutes, now: int) -> list[Write]:
    """Return the writes that record each mute that was ended or set."""
    changes = [MuteChange(now, name) for name in before if name not in after]
    for name, one in after.items():
        if one != before.get(name):
            changes.append(MuteChange(now, name, one.until, one.note))
    return [Append(MUTE_CHANGES_KEY, msgspec.json.encode(one), HISTORY_LIMIT) for one in changes]
