"""Whether content has moved forward since the last publish; and whether it has moved back."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from bestbefore.dates.moments import DAY, MINUTE, SKEW, iso
from bestbefore.dates.words import roughly

_NEW_NORMAL_MS = 7 * DAY  # a collapse that has lasted this long is no longer news
_FEWEST_TO_COMPARE = 5  # records; smaller counts swing by chance


class Extent(Struct, gc=False, array_like=True):
    """How much a copy holds."""

    records: int = 0
    oldest: int | None = None
    newest: int | None = None

    def span(self) -> int:
        """Return the milliseconds from its oldest date to its newest."""
        return self.newest - self.oldest if self.newest and self.oldest else 0


class Position(NamedTuple):
    """A copy, as far as progress goes: the start of its newest date, or else its digest.

    A second digest is the one that the first release would have stored for the same position.
    """

    extent: Extent
    label: int | None = None
    digests: tuple[str, ...] = ()


class Progress(Struct, rename="camel", omit_defaults=True, gc=False):
    advanced_at: int
    seen: bool = False  # until an advance is, `advanced_at` is only when the clock was started
    label: int | None = None  # the highest ever
    newest: int | None = None  # what that label counted as
    digest: str | None = None
    usual: Extent | None = None
    collapsed_at: int | None = None
    recent_digests: tuple[str, ...] | None = None  # newest first; None from the first release

    def after(self, position: Position, now: int, remembered: int) -> "Progress":
        """Return the progress once this content is published.

        A return to one of the last `remembered` states of undated content is no advance.
        """
        advanced_at = min(self.advanced_at, now)  # the clock that set it may have been fast
        later = replace(self, advanced_at=advanced_at)
        known = self.recent_digests or (self.digest,)
        is_changed = bool(position.digests) and not set(position.digests) & set(known)
        if position.digests:
            later.digest = position.digests[0]
            recent = dict.fromkeys([later.digest, *(self.recent_digests or ())])
            later.recent_digests = tuple(recent)[:remembered]
        if position.label and position.label >= (self.label or 0):
            later.label, later.newest = position.label, position.extent.newest
        if (is_changed or later.label != self.label) and (self.label or self.digest):
            later.advanced_at, later.seen = now, True
        since = self.collapsed_at or now
        if self.usual and now - since < _NEW_NORMAL_MS and _collapse(self.usual, position.extent):
            later.collapsed_at = since
        else:
            later.usual, later.collapsed_at = position.extent, None
        return later

    def warnings(self, position: Position) -> list[str]:
        """Return a sentence for each way in which the content has moved back."""
        found = []
        if position.extent.newest and self.newest and position.label != self.label:
            was, now = iso(self.newest), iso(position.extent.newest)
            found.append(f"The newest date moved back from {was} to {now}.")
        if self.usual and (collapse := _collapse(self.usual, position.extent)):
            found.append(f"{collapse}; was something deleted?")
        return found


def follow(earlier: Progress | None, position: Position, now: int, remembered: int) -> Progress:
    """Return the progress after a publish. The first, or one after a wrong clock, starts it."""
    usable = earlier if earlier and earlier.advanced_at <= now + SKEW else Progress(now)
    return usable.after(position, now, remembered)


def _collapse(usual: Extent, now: Extent) -> str | None:
    """Return how the content has shrunk from its usual extent, or None if it has not."""
    if usual.records < _FEWEST_TO_COMPARE or not now.records:
        return None
    if now.records * 2 < usual.records:
        return f"The count fell from {usual.records:,} to {now.records:,}"
    # A busy day shortens the range of a feed of fixed length, but not so far.
    busy = now.records >= usual.records and (now.newest or 0) > (usual.newest or 0)
    if now.oldest and now.span() * (10 if busy else 2) < usual.span():
        was, left = (roughly(extent.span() // MINUTE) for extent in (usual, now))
        return f"The date range shrank from {was} to {left}, and now starts at {iso(now.oldest)}"
    return None
