"""All the dates of one fetch, read in a single pass and in memory that does not grow with them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from hashlib import blake2b
from heapq import nlargest
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from bestbefore.dates.parser import AmbiguousDate, DateParser
from bestbefore.dates.stamp import Stamp, Unit
from bestbefore.errors import ConfigError

WHOLE = ""
"""The part to which dates belong where there are no parts."""

_SIGNED_DATES = 1000  # the latest ones; a limit keeps memory flat
_DEPARTED_ITEMS = 1000  # identities, two for most items; kept in case they return redated


class Dated(NamedTuple):
    """A date, with the part that it belongs to and the identity of its item, where known."""

    value: object
    part: str = WHOLE
    item: str | tuple[str, ...] | None = None  # with several, any one of them identifies it


class DateSummary(Struct, frozen=True, omit_defaults=True):
    """What is stored of one part's dates. All times are epoch ms."""

    newest: int | None = None
    oldest: int | None = None
    label: int | None = None  # the latest start of a date: unlike `newest`, time never moves it
    day_end: int | None = None  # the end of the newest date, if that is a day in progress
    signature: str = ""  # of the dates from `label` on, which are those that time could make newer

    def at(self, now: int) -> "DateSummary":
        """Return the summary of the same dates at a later time.

        Only a day that was in progress changes: it counts as `now` until it ends.
        """
        if self.day_end is None:
            return self
        return replace(self, newest=min(now, self.day_end))


class _Tally:
    """The running extremes and counts of one part's dates."""

    def __init__(self) -> None:
        self.oldest: int | None = None
        self.newest: int | None = None
        self.label = 0
        self.unit: Unit | None = None  # of the label
        self.day_end: int | None = None
        self.dates: set[tuple[int, int]] = set()
        self.usable = self.future = 0

    def add(self, stamp: Stamp, now: int) -> None:
        self.dates.add((stamp.start, stamp.end))
        if len(self.dates) > 8 * _SIGNED_DATES:
            self.dates = set(nlargest(_SIGNED_DATES, self.dates))
        if stamp.opens > now:
            self.future += 1
            return
        self.usable += 1
        moment = stamp.counts_as(now)
        if self.oldest is None or moment < self.oldest:
            self.oldest = moment
        if self.newest is None or moment > self.newest:
            self.newest = moment
        if stamp.start > self.label:
            self.label, self.unit = stamp.start, stamp.unit
        if stamp.unit == "day" and stamp.end > now:
            self.day_end = max(stamp.end, self.day_end or 0)

    def summary(self, known: Iterable[DateSummary], now: int) -> DateSummary:
        """Return the summary; an earlier one from `known`, if its latest dates are unchanged.

        So a frozen file does not seem to advance as its future dates come to pass.
        """
        latest = nlargest(_SIGNED_DATES, self.dates)

        def signature_since(since: int | None) -> str:
            return digest(repr([date for date in latest if date[0] >= (since or 0)]))

        for earlier in known:
            ran_ahead = (earlier.newest or 0) > (self.newest or 0)  # the clock that read it did
            if earlier.signature == signature_since(earlier.label) and not ran_ahead:
                frozen = earlier.at(now)
                oldest = frozen.newest and min(self.oldest or frozen.newest, frozen.newest)
                return replace(frozen, oldest=oldest)
        label = self.label or None
        return DateSummary(self.newest, self.oldest, label, self.day_end, signature_since(label))


class Column:
    """Reads dates, and decides once for all of them whether the day or the month comes first.

    `first_dates` holds the date under which each known item first appeared: the same item under a
    later date is no fresher. `fetched_at` gives the fetch time of parts that are not from `now`.
    Both times are epoch ms.
    """

    def __init__(
        self,
        parser: DateParser,
        now: int,
        *,
        first_dates: Mapping[str, Stamp] | None = None,
        fetched_at: Mapping[str, int] | None = None,
    ) -> None:
        self._parser = parser
        self._now = now
        self._known = first_dates or {}
        self._fetched_at = fetched_at or {}
        self._items: dict[str, Stamp] = {}
        # One set of tallies for each order that is still possible; None until order matters.
        self._orders: dict[bool | None, dict[str, _Tally]] = {None: defaultdict(_Tally)}
        self._example: object = None
        self._unusable: Counter[str] = Counter()
        self.day_first: bool | None = None

    def extend(self, dates: Iterable[Dated]) -> None:
        """Add dates. Raise ConfigError if some are day-first and others month-first."""
        for value, part, item in dates:
            now = self._fetched_at.get(part, self._now)
            stamp = self._parser.read(value)
            if isinstance(stamp, AmbiguousDate):
                self._narrow_orders(stamp, value)
            elif stamp is None:
                self._unusable["missing" if value in (None, "") else "unreadable"] += 1
            for day_first, tallies in self._orders.items():
                tally = tallies[part]
                read = stamp[not day_first] if isinstance(stamp, AmbiguousDate) else stamp
                if read is not None:
                    tally.add(read if item is None else self._first_date(item, read, now), now)

    def _narrow_orders(self, ambiguous: AmbiguousDate, value: object) -> None:
        """Drop the order of day and month that this date rules out, if it rules one out."""
        if (common := self._orders.pop(None, None)) is not None:
            self._orders = {True: common, False: deepcopy(common)}
        if None not in ambiguous:
            self._example = self._example or value
            return
        day_first = ambiguous.month_first is None
        if day_first not in self._orders:
            raise _needs_format(f"{value!r} and {self._example!r} put day and month in two orders")
        if len(self._orders) > 1:
            self._orders, self._example = {day_first: self._orders[day_first]}, value

    def _first_date(self, item: str | tuple[str, ...], stamp: Stamp, now: int) -> Stamp:
        """Return the earlier of an item's present date and its first, and remember the first."""
        names = (item,) if isinstance(item, str) else item
        first = min((self._known[name] for name in names if name in self._known), default=stamp)
        if first.opens > now:
            first = stamp
        if first.opens <= now:
            self._items.update(dict.fromkeys(names, first))
        return min(first, stamp)

    def readings(
        self, known: Mapping[str, list[DateSummary]], day_first_before: bool | None = None
    ) -> dict[str, DateSummary]:
        """Return each part's summary, given its earlier ones, and set `day_first`.

        Where the dates fit both orders of day and month, `day_first_before` decides. Without it,
        raise ConfigError if the order makes a difference.
        """
        found = {
            order: {
                part: tally.summary(known.get(part, ()), self._fetched_at.get(part, self._now))
                for part, tally in tallies.items()
            }
            for order, tallies in self._orders.items()
        }
        self.day_first = day_first_before
        if len(found) == 1 and None not in found:
            (self.day_first,) = found
        elif len(found) > 1 and day_first_before is None and found[True] != found[False]:
            raise _needs_format(f"dates such as {self._example!r} could be day- or month-first")
        return found.get(self.day_first) or next(iter(found.values()))

    def first_dates(self) -> dict[str, Stamp]:
        """Return the first date of each item of this fetch, and of some that have left it."""
        departed = (pair for pair in self._known.items() if pair[0] not in self._items)
        return dict(nlargest(_DEPARTED_ITEMS, departed, key=lambda pair: pair[1])) | self._items

    def latest(self, number: int) -> list[int]:
        """Return the starts of the last `number` distinct past dates: epoch ms, oldest first."""
        starts = {s for tally in self._tallies() for s, _ in tally.dates if s <= tally.label}
        return sorted(starts)[-number:]

    def newest_unit(self) -> Unit | None:
        """Return what the newest date stands for, such as a day or a month."""
        return max(self._tallies(), key=lambda tally: tally.label, default=_Tally()).unit

    def usable(self) -> int:
        """Return how many dates were readable and not in the future."""
        return sum(tally.usable for tally in self._tallies())

    def left_out(self) -> Counter[str]:
        """Return how many values were left out, by reason."""
        return self._unusable + Counter({"in the future": sum(t.future for t in self._tallies())})

    def _tallies(self) -> Iterable[_Tally]:
        return self._orders.get(self.day_first, next(iter(self._orders.values()))).values()


def dated(dates: Any) -> Iterator[Dated]:
    """Yield the dates in whatever `content_dates` returned. An empty part yields one None."""
    by_part = dates if isinstance(dates, Mapping) else {WHOLE: dates}
    for part, values in by_part.items():
        several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
        listed = values if several else [values]
        is_empty = True
        for value in listed:
            is_empty = False
            if not isinstance(value, Dated):
                yield Dated(value, str(part))
            else:
                yield value if part == WHOLE else value._replace(part=str(part))
        if is_empty and part != WHOLE:
            yield Dated(None, str(part))


def digest(content: str | bytes) -> str:
    """Return a hash of 20 hex digits. Digests are stored, so this must never change."""
    raw = content.encode(errors="replace") if isinstance(content, str) else content
    return blake2b(raw, digest_size=10).hexdigest()


def _needs_format(problem: str) -> ConfigError:
    return ConfigError(
        f'{problem}; set date_format = "%d/%m/%Y" or "%m/%d/%Y", as the source has it'
    )
