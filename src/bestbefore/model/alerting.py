"""Who hears of which seeds, and when nobody does: alert targets, mutes and maintenance windows."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from bestbefore.model.budget import Budget
from bestbefore.model.schedule import Cron
from bestbefore.model.seed import Seed


class Selection(NamedTuple):
    """The seeds that match a name pattern, a tag or an owner; all of them if none is given."""

    patterns: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()

    def covers(self, seed: Seed) -> bool:
        if not (self.patterns or self.tags or self.owners):
            return True
        named = any(fnmatchcase(seed.name, pattern) for pattern in self.patterns)
        return named or seed.owner in self.owners or any(tag in self.tags for tag in seed.tags)


@dataclass(frozen=True)
class Target:
    """One `[[alerts]]` table."""

    id: str  # what the store knows it by; it gives nothing of the URL away
    number: int  # its place among the targets of all files
    url: str = field(repr=False)  # with its variables not yet filled in
    only_critical: bool
    selection: Selection
    remind: Budget | None
    setting: str = ""  # where its URL is in its file, for errors
    scope: str = ""  # the name of its file, unless that is the main one
    file: Path | None = None  # None if there is only one


class Maintenance(NamedTuple):
    """One `[[maintenance]]` table: a mute that recurs."""

    starts: Cron
    duration: Budget
    selection: Selection
    note: str

    def mute_at(self, now: int) -> "Mute | None":
        """Return the mute that the window amounts to at `now`, or None if it is closed."""
        start = self.starts.after(now - self.duration.ms)
        return Mute(start + self.duration.ms, self.note) if start <= now else None


class Mute(Struct, gc=False):
    """Holds alerts back until a moment, in Unix milliseconds."""

    until: int
    note: str = ""
