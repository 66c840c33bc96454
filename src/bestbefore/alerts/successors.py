"""Knowing a target again after its URL has changed, or it has moved to another file."""

from collections.abc import Mapping

from msgspec import Struct

from bestbefore.alerts.senders import Sender
from bestbefore.dates.column import digest


class Traits(Struct, array_like=True, gc=False):
    """What is stored of a target. All but `plugin` are digests, which give no secret away."""

    plugin: str
    address: str
    selection: str
    file: str


def traits_of(senders: Mapping[str, Sender]) -> dict[str, Traits]:
    """Return the traits of each target, by its id."""
    return {
        name: Traits(
            sender.plugin,
            sender.address_digest,
            digest(repr((sender.target.only_critical, *sender.target.selection)))[:8],
            digest(sender.target.scope)[:8],
        )
        for name, sender in senders.items()
    }


def successors(known: Mapping[str, Traits], present: Mapping[str, Traits]) -> dict[str, str]:
    """Return, for each known target that is gone, the id of the one that has taken its place.

    That is one with the same URL; or else the likest new one of the same service; or else one of
    that service that hears of the same seeds, as when a new key was added first.
    """
    found: dict[str, str] = {}
    gone = {name: traits for name, traits in known.items() if name not in present}
    new = {name: traits for name, traits in present.items() if name not in known}
    for name, old in gone.items():
        for candidate, traits in (new | dict(present)).items():
            if traits.address == old.address:
                found.setdefault(name, candidate)
    for fields in (("selection", "file"), ("selection",), ("file",), ()):
        for name, old in gone.items():
            for candidate, traits in new.items():
                is_free = name not in found and candidate not in found.values()
                if is_free and all(
                    getattr(old, f) == getattr(traits, f) for f in ("plugin", *fields)
                ):
                    found[name] = candidate
    for name, old in gone.items():
        for candidate, traits in present.items():
            if (traits.plugin, traits.selection) == (old.plugin, old.selection):
                found.setdefault(name, candidate)
    return found
