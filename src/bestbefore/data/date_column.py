"""All the dates of one fetch, read in a single pass and in memory that does not grow with them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from heapq import nlargest
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from bestbefore.data.cells import as_cell, is_gap
from bestbefore.data.profile import Profile, usual_gap
from bestbefore.dates.moments import DAY, from_ms
from bestbefore.dates.parser import (
    ROMAN_QUARTERS,
    ROMAN_WITH_YEAR,
    AmbiguousDate,
    DateParser,
    formats_for,
)
from bestbefore.dates.periods import Stamp, Unit, instant
from bestbefore.dates.words import counted
from bestbefore.errors import ConfigError, start_of
from bestbefore.runtime.payload import digest

WHOLE = ""
"""The part to which dates belong where there are no parts."""

BEFORE_1970 = "before 1970"
"""Why dates are left out that are sound, but that the stored format has no number for."""

KEPT_DATES = 1000  # the latest ones, which a column's signature covers; a limit keeps memory flat
_DATES_IN_A_RHYTHM = 100
_BATCH_DATES = 100_000  # of a hook's, that are sifted at once
_FEW_DATES = 5000  # under this, parsing them one by one is quicker than loading Arrow
_PLAIN_TYPES = {str, int, float, type(None)}
_PLACEHOLDER = re.compile(r"(0|-1)$|000[01]-0[01]-0[01]|1970-01-01|9999")  # for "no date"
_QUOTED_CHARS = 60  # of a value in a warning
_DEPARTED_ITEMS = 1000  # identities, two for most items; kept in case they return redated
_NO_DAY_AT_THE_END = re.compile(r"\D*\d\d?([-/.])\d\d?\1(00|3[2-9]|[4-9]\d)(?!\d)")


class Dated(NamedTuple):
    """A date, with the part that it belongs to and the identity of its item, where known."""

    value: object
    part: str = WHOLE
    item: str | tuple[str, ...] | None = None  # with several, any one of them identifies it


Dates = Iterable[Any] | Mapping[str, Iterable[Any]]
"""Values or `Dated`s, perhaps by part. Plain values are read far quicker."""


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
        self.come: set[tuple[int, int]] = set()  # the starts and ends of the latest dates
        self.to_come: set[tuple[int, int]] = set()  # and of the latest of those in the future
        self.first_dates: dict[str, Stamp] = {}  # by item
        self.usable = self.future = 0  # how many of its dates have come, and have not

    def add(self, stamp: Stamp, now: int, times: int = 1) -> None:
        dates = self.to_come if stamp.opens > now else self.come
        dates.add((stamp.start, stamp.end))
        if len(dates) > 8 * KEPT_DATES:
            dates.difference_update(sorted(dates)[:-KEPT_DATES])
        if stamp.opens > now:
            self.future += times
            return
        self.usable += times
        moment = stamp.counts_as(now)
        if self.oldest is None or moment < self.oldest:
            self.oldest = moment
        if self.newest is None or moment > self.newest:
            self.newest = moment
        if stamp.start > self.label:
            self.label, self.unit = stamp.start, stamp.unit
        if stamp.unit == "day" and stamp.end > now:
            self.day_end = max(stamp.end, self.day_end or 0)

    def summary(self, known: list[DateSummary], now: int) -> DateSummary:
        """Return the summary; an earlier one from `known`, if its latest dates are unchanged.

        So a frozen file does not seem to advance as its future dates come to pass, nor when
        the same date is written more or less exactly.
        """
        latest = sorted(self.come | self.to_come, reverse=True)[:KEPT_DATES]

        def signature_since(since: int | None) -> str:
            return digest(repr([date for date in latest if date[0] >= (since or 0)]))

        def unchanged(earlier: DateSummary) -> DateSummary:
            frozen = earlier.at(now)
            oldest = frozen.newest and min(self.oldest or frozen.newest, frozen.newest)
            return replace(frozen, oldest=oldest)

        for earlier in known:
            ran_ahead = (earlier.newest or 0) > (self.newest or 0)  # the clock that read it did
            if earlier.signature == signature_since(earlier.label) and not ran_ahead:
                return unchanged(earlier)
        for earlier in known:
            if self._widens(earlier.at(now)):
                return unchanged(earlier)
        label = known[0].label if known and self._narrows(known[0]) else self.label or None
        return DateSummary(self.newest, self.oldest, label, self.day_end, signature_since(label))

    def _widens(self, earlier: DateSummary) -> bool:
        """Return whether it seems newer only by a longer period: `2026` for `2026-01-05`."""
        return self.label <= (earlier.label or 0) and (self.newest or 0) > (earlier.newest or 0)

    def _narrows(self, earlier: DateSummary) -> bool:
        """Return whether a date within the earlier period replaces it: `2025-12-31` for `2025`."""
        if not (earlier.label and earlier.newest and self.newest):
            return False
        is_within = earlier.label < self.label and self.newest <= earlier.newest
        if not is_within or earlier.day_end or self.newest < earlier.newest - DAY:
            return False
        return not any(start <= earlier.label and end >= self.label for start, end in self.come)

    def repeats(self, earlier: DateSummary, releases: Collection[int]) -> bool:
        """Return whether its latest date was among those of an earlier answer."""
        was_held = self.label in releases and (earlier.oldest or 0) <= (self.newest or 0)
        return self.label == earlier.label or (was_held and self.label < (earlier.label or 0))


class DateColumn:
    """Reads dates, and decides once for all of them whether the day or the month comes first.

    `first_dates` holds the date under which each known item first appeared: the same item under a
    later date is no fresher. `fetched_at` gives the fetch time of parts that are not from `now`.
    Both times are epoch ms. `names` are those of the columns with the dates, for messages.
    """

    def __init__(
        self,
        parser: DateParser,
        now: int,
        first_dates: Mapping[str, Stamp] | None = None,
        *,
        fetched_at: Mapping[str, int] | None = None,
        names: Sequence[object] = (),
    ) -> None:
        self.parser = parser
        self._now = now
        self._known = first_dates or {}
        self._where = f" in {' + '.join(map(repr, names))}" if names else ""
        self._fetched_at = fetched_at or {}
        # One set of tallies for each order that is still possible; None until order matters.
        self._orders: dict[bool | None, dict[str, _Tally]] = {None: defaultdict(_Tally)}
        self._example: object = None
        self._other_meanings = OtherMeanings(parser, now)
        self._unreadable: str | None = None  # the first such value
        self._unknown_zone: str | None = None
        self._unusable: Counter[str] = Counter()
        self._sifted = _Tally()  # only its counts
        self._has_broken_date = False  # unlike `n/a`, it is meant for a date
        self._conflict: ConfigError | None = None
        self.day_first: bool | None = None

    @classmethod
    def joined(
        cls,
        columns: Mapping[str, "DateColumn"],
        parser: DateParser,
        now: int,
        first_dates: Mapping[str, Stamp],
    ) -> "DateColumn":
        """Return one column of those of several parts, whose dates share an order."""
        whole = cls(parser, now, first_dates=first_dates)
        for column in columns.values():
            if None not in column._orders:
                whole._narrow_orders(set(column._orders), column._example)
            whole._conflict = whole._conflict or column._conflict
        for part, column in columns.items():
            for order, tallies in whole._orders.items():
                tallies[part] = column._orders.get(order, column._tallies_by_part())[WHOLE]
            whole._unusable += column._unusable
            whole.count_sifted(column._sifted.usable, column._sifted.future)
        return whole

    def extend(self, dates: Any) -> None:
        """Add whatever `content_dates` returned, and finish."""
        for part, batches in _batches_by_part(dates):
            for values in batches:
                plain = _PLAIN_TYPES - {float} if self.parser.format else _PLAIN_TYPES
                if len(values) >= _FEW_DATES and plain.issuperset(map(type, values)):
                    from bestbefore.data.sieve import sift

                    sift(self, values, part, self._fetched_at.get(part, self._now))
                    continue
                for value in values:
                    self.add(*_as_dated(value, part))
        self.finish()

    def finish(self) -> None:
        """Let no date count, if they may all have been read back to front."""
        if self._other_meanings.may_be_reversed(self._is_month_first):
            self._unusable["ambiguous"] += self.usable()
            parts = {part: _Tally() for part in self._tallies_by_part()}
            self._orders, self._sifted = {None: defaultdict(_Tally, parts)}, _Tally()

    def add_part(self, part: str) -> None:
        """Make a part known, which is then stale unless it gets a date."""
        for tallies in self._orders.values():
            tallies.setdefault(part, _Tally())

    def add_sifted(self, ms: int, part: str) -> None:
        """Add an instant that `count_sifted` has counted."""
        for tallies in self._orders.values():
            tallies[part].add(instant(ms), self._fetched_at.get(part, self._now), times=0)

    def count_sifted(self, usable: int, future: int) -> None:
        self._sifted.usable += usable
        self._sifted.future += future

    def add(
        self, value: object, part: str, item: str | tuple[str, ...] | None = None, times: int = 1
    ) -> None:
        """Add a date, and count it so many times. The first three are the fields of `Dated`."""
        now = self._fetched_at.get(part, self._now)
        stamp = self.parser.read(value)
        if isinstance(stamp, AmbiguousDate):
            orders = {order for order, one in zip((True, False), stamp, strict=True) if one}
            self._narrow_orders(orders, value)
        if stamp is None:
            self._leave_out(value, times)
        else:
            self._unknown_zone = self._unknown_zone or self.parser.unknown_zone(value)
            if isinstance(value, str):
                self._other_meanings.note(value)
        for day_first, tallies in self._orders.items():
            tally = tallies[part]
            read = stamp[not day_first] if isinstance(stamp, AmbiguousDate) else stamp
            if read is not None:
                first = read if item is None else self._first_date(tally, item, read, now)
                tally.add(first, now, times)

    def _leave_out(self, value: object, times: int) -> None:
        text = as_cell(value)
        if _PLACEHOLDER.match(text):
            self._unusable["missing"] += times
            return
        if not is_gap(text) and self.parser.is_date(text):
            self._unusable[BEFORE_1970] += times
            return
        self._unusable["missing" if is_gap(text) else "unreadable"] += times
        if text and not self._has_broken_date:
            self._unreadable, self._has_broken_date = (
                start_of(text, _QUOTED_CHARS),
                not is_gap(text),
            )

    def _narrow_orders(self, possible: Collection[bool | None], example: object) -> None:
        """Keep only the orders that are `possible` for an example. True stands for day first."""
        if (common := self._orders.pop(None, None)) is not None:
            self._orders = {True: common, False: deepcopy(common)}
        left = {order: tallies for order, tallies in self._orders.items() if order in possible}
        if not left:
            problem = f"{example!r} and {self._example!r} put day and month in two orders"
            self._conflict = self._conflict or self._needs_format(problem)
        elif len(left) < len(self._orders) or self._example is None:
            self._orders, self._example = left, example

    def _first_date(
        self, tally: _Tally, item: str | tuple[str, ...], stamp: Stamp, now: int
    ) -> Stamp:
        """Return the earlier of an item's present date and its first, and remember the first."""
        names = (item,) if isinstance(item, str) else item
        first = min((self._known[name] for name in names if name in self._known), default=stamp)
        if first.opens > now:
            first = stamp
        if first.opens <= now:
            tally.first_dates.update(dict.fromkeys(names, first))
        return first if first.end <= stamp.end else stamp

    def readings(
        self,
        known: Mapping[str, list[DateSummary]],
        day_first_before: bool | None = None,
        releases: Collection[int] = (),
    ) -> dict[str, DateSummary]:
        """Return each part's summary, given its earlier ones, and set `day_first`.

        Where the dates fit both orders of day and month, `day_first_before` decides. Without it,
        raise ConfigError if the order makes a difference. Raise it too if they have both orders, or
        the source seems to have changed its own; `releases`, the starts of its earlier dates in
        epoch ms, help to tell.
        """
        if self._conflict:
            raise self._conflict
        found = {
            order: {
                part: tally.summary(known.get(part, []), self._fetched_at.get(part, self._now))
                for part, tally in tallies.items()
            }
            for order, tallies in self._orders.items()
        }
        self.day_first = day_first_before
        if len(found) == 1 and None not in found:
            (self.day_first,) = found
        elif len(found) > 1 and day_first_before is None and found[True] != found[False]:
            problem = f"dates such as {self._example!r} could be day- or month-first"
            raise self._needs_format(problem)
        if day_first_before is not None and self._has_flipped(day_first_before, known, releases):
            was = "day" if day_first_before else "month"
            problem = f"the {was} used to come first, but in {self._example!r} it seems not to"
            raise self._needs_format(problem)
        return found.get(self.day_first) or next(iter(found.values()))

    def _has_flipped(
        self, day_first: bool, known: Mapping[str, list[DateSummary]], releases: Collection[int]
    ) -> bool:
        """Return whether this order is ruled out, or finds news where the other finds old dates."""
        if (swapped := self._orders.get(not day_first)) is None:
            return False
        if day_first not in self._orders:
            return True
        return any(
            tally.label > (known[part][0].label or 0)
            and swapped[part].repeats(known[part][0], releases)
            for part, tally in self._orders[day_first].items()
            if known.get(part)
        )

    def _needs_format(self, problem: str) -> ConfigError:
        day_first, month_first = formats_for(str(self._example))
        return ConfigError(
            f'{problem}; set date_format = "{day_first}" or "{month_first}", as the source has it'
        )

    def first_dates(self, carried: Iterable[str] = ()) -> dict[str, Stamp]:
        """Return the first date of each item of this fetch or `carried`, and of some that left."""
        items = {item: self._known[item] for item in carried if item in self._known}
        items |= {item: at for tally in self._tallies() for item, at in tally.first_dates.items()}
        departed = (pair for pair in self._known.items() if pair[0] not in items)
        return dict(nlargest(_DEPARTED_ITEMS, departed, key=lambda pair: pair[1])) | items

    def items(self) -> list[str]:
        """Return the identities of this fetch's items."""
        return [item for tally in self._tallies() for item in tally.first_dates]

    def doubt(self) -> str | None:
        """Return a clause on why the newest date that was read may not be the publisher's."""
        if self._has_broken_date or (self._unreadable and not self.usable()):
            return f"{self._unreadable!r}{self._where} cannot be read as a date"
        misread = self._other_meanings.warnings(self._is_month_first)
        return "we may have misread its dates" if misread else None

    @property
    def _is_month_first(self) -> bool:
        return set(self._orders) == {False}

    def warnings(self) -> list[str]:
        """Return a sentence for each reason to doubt what was read."""
        found = self._other_meanings.warnings(self._is_month_first)
        if self._unknown_zone:
            found.append(
                f"The time zone {self._unknown_zone.upper()!r} is unknown, so its dates were read"
                f" in {self.parser.zone}; set `timezone` if that is wrong."
            )
        if self._unreadable and not self.usable():
            example = f"{self._unreadable!r}{self._where}"
            found.append(f"No date is usable: values such as {example} are unreadable.")
        elif self._has_broken_date:
            dates = counted(self._unusable["unreadable"], "date")
            found.append(f"{dates}{self._where} cannot be read, such as {self._unreadable!r}.")
        return found

    def furthest(self) -> int | None:
        """Return the start of its latest date, be that in the future. Time never moves it."""
        tallies = self._tallies()
        return max((start for one in tallies for start, _ in one.come | one.to_come), default=None)

    def order_or(self, day_first: bool | None) -> bool | None:
        """Return whether its dates show that the day comes first; if they do not, `day_first`."""
        return day_first if len(self._orders) > 1 or None in self._orders else True in self._orders

    def profile(self, records: int, day_first: bool | None, part: str | None = None) -> Profile:
        """Return the profile of its dates, or of a part's; without any, if they are ambiguous."""
        orders = self._orders
        by_part = orders.get(day_first) if len(orders) > 1 else next(iter(orders.values()))
        by_part = by_part or {}
        tallies = [by_part[part]] if part in by_part else list(by_part.values())
        come = sorted({date for tally in tallies for date in tally.come})[-_DATES_IN_A_RHYTHM:]
        ends = (end for tally in tallies for _, end in chain(tally.to_come, come[-1:]))
        profile = Profile(records, furthest=max(ends, default=None))
        if come:
            profile.newest, profile.newest_end = come[-1]
            oldest = min(tally.oldest for tally in tallies if tally.oldest)
            profile.oldest = min(oldest, come[0][0])
        if len(come) > 1:
            profile.step_ms = usual_gap([later[0] - one[0] for one, later in pairwise(come)])
        return profile

    def latest(self, number: int) -> list[int]:
        """Return the starts of the last `number` distinct past dates: epoch ms, oldest first."""
        starts = {start for tally in self._tallies() for start, _ in tally.come}
        return sorted(starts)[-number:]

    def newest_unit(self) -> Unit | None:
        """Return what the newest date stands for, such as a day or a month."""
        return max(self._tallies(), key=lambda tally: tally.label, default=_Tally()).unit

    def usable(self) -> int:
        """Return how many dates were readable and not in the future."""
        return sum(tally.usable for tally in (self._sifted, *self._tallies()))

    def has_any(self) -> bool:
        """Return whether any date was readable, be it in the future."""
        return bool(self.usable() or self.left_out()["in the future"])

    def left_out(self) -> Counter[str]:
        """Return how many values were left out, by reason."""
        future = sum(tally.future for tally in (self._sifted, *self._tallies()))
        return self._unusable + Counter({"in the future": future})

    def _tallies_by_part(self) -> dict[str, _Tally]:
        return self._orders.get(self.day_first, next(iter(self._orders.values())))

    def _tallies(self) -> Iterable[_Tally]:
        return self._tallies_by_part().values()


def _batches_by_part(dates: Any) -> Iterator[tuple[str, Iterator[list[Any]]]]:
    """Yield each part's name with its values, which come a batch at a time."""
    by_part = dates if isinstance(dates, Mapping) else {WHOLE: dates}
    for part, values in by_part.items():
        several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
        yield str(part), _batches(iter(values if several else [values]), part)


def _batches(values: Iterator[Any], part: object) -> Iterator[list[Any]]:
    batch = list(islice(values, _BATCH_DATES))
    if not batch and part != WHOLE:
        yield [None]
    while batch:
        yield batch
        batch = list(islice(values, _BATCH_DATES))


def _as_dated(value: object, part: str) -> Dated:
    if not isinstance(value, Dated):
        return Dated(value, part)
    return value if part == WHOLE else value._replace(part=part)


class OtherMeanings:
    """Watches one column, in which a single date can settle the matter. `now` is in epoch ms."""

    def __init__(self, parser: DateParser, now: int) -> None:
        self._parser = parser
        self._next_year = from_ms(now).year % 100 + 1  # a forecast may reach that far
        self._short_year: str | None = None  # an example
        self._is_year_last = False
        self._firsts: set[str] = set()  # the numbers at the two ends of such dates
        self._lasts: set[str] = set()
        self._roman: str | None = None  # an example
        self._are_months = parser.period is not None  # or they are what `period` says

    def note(self, text: str) -> None:
        """Take a readable date into account."""
        if self._parser.may_start_with_year(text):
            self._short_year = self._short_year or text
            first, _, last = re.findall(r"\d+", text)[:3]
            self._is_year_last |= int(first) > self._next_year
            self._firsts.add(first)
            self._lasts.add(last)
        elif _NO_DAY_AT_THE_END.match(text):
            self._is_year_last = True
        elif found := ROMAN_WITH_YEAR.fullmatch(text):
            self._roman = self._roman or text
            self._are_months |= found["numeral"].upper() not in ROMAN_QUARTERS

    def may_be_reversed(self, is_month_first: bool) -> bool:
        """Return whether the year may come first, and the last number changes as a day would."""
        return self._fits_two_orders(is_month_first) and len(self._lasts) > len(self._firsts)

    def _fits_two_orders(self, is_month_first: bool) -> bool:
        return bool(self._short_year) and not (self._is_year_last or is_month_first)

    def warnings(self, is_month_first: bool) -> list[str]:
        """Return a sentence for each meaning that the column has not ruled out."""
        found = []
        if self._fits_two_orders(is_month_first):
            mark = re.findall(r"\d([-/.])", self._short_year or "")[0]
            year_last, year_first = mark.join(["%d", "%m", "%y"]), mark.join(["%y", "%m", "%d"])
            found.append(
                f"Dates such as {self._short_year!r} may have the year first or last, so none"
                f' counts; set date_format = "{year_first}" or "{year_last}".'
                if self.may_be_reversed(is_month_first)
                else f"Dates such as {self._short_year!r} were read with the year last; set"
                f' date_format = "{year_last}" if that is right, or "{year_first}".'
            )
        if self._roman and not self._are_months:
            found.append(
                f"Dates such as {self._roman!r} were read as months; set period = "
                '"month" if that is right, or "quarter".'
            )
        return found
