"""The mutes that are in force. A part's is stored among those of seeds, as `SEED/PART`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import UNSET

from bestbefore.dates.moments import iso
from bestbefore.model.alerting import Maintenance, Mute, Selection
from bestbefore.model.seed import Seed
from bestbefore.verdict.check import Check, Muted

PartMutes = dict[str, dict[str, Mute]]  # by seed, then by part


def split_part(name: str) -> tuple[str, str | None]:
    """Return the seed and the part of `SEED/PART`; for a seed or a pattern, itself and None.

    No seed has a slash in its name, but a pattern may have one in brackets.
    """
    seed, slash, part = name.partition("/")
    return (seed, part) if slash and "[" not in seed else (name, None)


def join_part(seed: str, part: str | None) -> str:
    """Return the name that `split_part` takes apart."""
    return seed if part is None else f"{seed}/{part}"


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


class Silencers:
    """The mutes and maintenance windows that are in force at one moment."""

    def __init__(self, mutes: Mapping[str, Mute], windows: Iterable[Maintenance], now: int) -> None:
        self.active = [(Selection((pattern,)), m) for pattern, m in mutes.items() if m.until > now]
        self.active += [(w.selection, mute) for w in windows if (mute := w.mute_at(now))]
        self.active.sort(key=lambda pair: -pair[1].until)

    def of(self, seed: Seed) -> Muted | None:
        """Return the longest-lasting mute that covers the seed, or None."""
        found = (Muted(iso(m.until), m.note) for which, m in self.active if which.covers(seed))
        return next(found, None)
