"""Whether content has moved forward since the last publish; and whether it has moved back."""

import re
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bestbefore.core import declaration as valid
from bestbefore.core.words import roughly
from bestbefore.dates.column import digest
from bestbefore.dates.moments import DAY, MINUTE, SKEW, iso
from bestbefore.errors import ConfigError

Path = tuple[str, ...]

_STEP = re.compile(r'"([^"]+)"|\[(\d+|\*?)\]|([^."\[\]]+)')
_PATH = re.compile(rf"(?:\.?(?>{_STEP.pattern}))+")
_NEW_NORMAL = 7 * DAY  # a collapse that has lasted this long is no longer news
_FEWEST_TO_COMPARE = 5


class Extent(Struct, gc=False, array_like=True):
    """How much a copy holds."""

    records: int = 0
    oldest: int | None = None
    newest: int | None = None

    def span(self) -> int:
        return self.newest - self.oldest if self.newest and self.oldest else 0


class Content(NamedTuple):
    """A copy, as far as progress goes: the start of its newest date, or else its digest."""

    extent: Extent
    label: int | None = None
    digest: str | None = None
    idle_paths: tuple[str, ...] = ()  # those of `ignore` that match nothing


class Progress(Struct, rename="camel", omit_defaults=True, gc=False):
    advanced_at: int
    seen: bool = False  # until an advance is, `advanced_at` is only when the clock was started
    label: int | None = None  # the highest ever
    newest: int | None = None  # what that label counted as
    digest: str | None = None
    usual: Extent | None = None
    collapsed_at: int | None = None

    def after(self, content: Content, now: int) -> "Progress":
        later = replace(self, digest=content.digest or self.digest)
        if content.label and content.label >= (self.label or 0):
            later.label, later.newest = content.label, content.extent.newest
        if (later.label, later.digest) != (self.label, self.digest) and (self.label or self.digest):
            later.advanced_at, later.seen = now, True
        since = self.collapsed_at or now
        if self.usual and now - since < _NEW_NORMAL and _collapse(self.usual, content.extent):
            later.collapsed_at = since
        else:
            later.usual, later.collapsed_at = content.extent, None
        return later

    def warnings(self, content: Content) -> list[str]:
        found = [
            f"The path {p} in `ignore` matches nothing in the data." for p in content.idle_paths
        ]
        if content.extent.newest and self.newest and content.label != self.label:
            was, now = iso(self.newest), iso(content.extent.newest)
            found.append(f"The newest date moved back from {was} to {now}.")
        if self.usual and (collapse := _collapse(self.usual, content.extent)):
            found.append(f"{collapse}; was something deleted?")
        return found


def follow(earlier: Progress | None, content: Content, now: int) -> Progress:
    """The first publish starts the clock; so does one after a publish from the future."""
    usable = earlier if earlier and earlier.advanced_at <= now + SKEW else Progress(now)
    return usable.after(content, now)


def _collapse(usual: Extent, now: Extent) -> str | None:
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


def path(text: str) -> Path:
    """`meta.generatedAt`, `items[*].seenAt`, `*.ts` or `"odd.name"`."""
    if not _PATH.fullmatch(bare := text.strip().removeprefix("$.")):
        raise ConfigError(f'{text!r} is not a path; write it like "meta.at" or "items[*].seen"')
    return tuple("".join(groups) or "*" for groups in _STEP.findall(bare))


def checked_paths(value: object) -> tuple[str, ...]:
    """Return the paths of the setting `ignore` as they were written, or raise ConfigError."""
    return tuple(text for text in valid.texts(value) if path(text))


def undated(extent: Extent, encoded: bytes, ignored: tuple[Path, ...], in_parts: bool) -> Content:
    """The order of an object's keys does not count. A path may start within each part."""
    data = msgspec.json.decode(encoded)
    idle = [
        ".".join(steps)
        for steps in ignored
        if not (_remove(data, steps) or (in_parts and _remove(data, ("*", *steps))))
    ]
    return Content(extent, None, digest(msgspec.json.encode(data, order="sorted")), tuple(idle))


def _remove(data: Any, steps: Path) -> int:
    """How many values there were at the path."""
    step, rest = steps[0], steps[1:]
    if isinstance(data, list):
        if step != "*" and not step.isdecimal():  # `items.seenAt` means that of each item
            rest = steps
        places: list[Any] = [i for i in range(len(data)) if not step.isdecimal() or i == int(step)]
    elif isinstance(data, dict):
        places = [name for name in data if step in ("*", name)]
    else:
        return 0
    if rest:
        return sum(_remove(data[place], rest) for place in places)
    for place in reversed(places):
        del data[place]
    return len(places)
