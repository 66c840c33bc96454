"""Mutes of single parts. They are stored among those of seeds, as `SEED/PART`."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec import UNSET

from bestbefore.core.check import Check, Muted
from bestbefore.core.routing import Mute
from bestbefore.dates.moments import iso

PartMutes = dict[str, dict[str, Mute]]  # by seed, then by part


def split_part(name: str) -> tuple[str, str | None]:
    """Return the seed and the part of `SEED/PART`; for a seed or a pattern, itself and None.

    No seed has a slash in its name, but a pattern may have one in brackets.
    """
    seed, slash, part = name.partition("/")
    return (seed, part) if slash and "[" not in seed else (name, None)


def sorted_out(mutes: Mapping[str, Mute], now: int) -> tuple[dict[str, Mute], PartMutes]:
    """Return the mutes in force: those of seeds by pattern, and those of parts by seed and part."""
    of_seeds = {}
    of_parts: PartMutes = defaultdict(dict)
    for name, mute in mutes.items():
        if mute.until <= now:
            continue
        seed, part = split_part(name)
        if part is None:
            of_seeds[name] = mute
        else:
            of_parts[seed][part] = mute
    return of_seeds, of_parts


def mark_muted(check: Check, mutes: Mapping[str, Mute]) -> None:
    """Show these mutes, by part, in a seed's check. A part that has gone is passed over."""
    parts = check.parts or {}
    names = [name for name in mutes if name in parts]
    for name in names:
        parts[name].muted = Muted(iso(mutes[name].until), mutes[name].note)
    check.muted_parts = names or UNSET


def unmuted_stale_parts(check: Check) -> list[str]:
    """Return the stale parts that may alert."""
    muted = set(check.muted_parts or ())
    return [name for name in check.stale_parts or () if name not in muted]
