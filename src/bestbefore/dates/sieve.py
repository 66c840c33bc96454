"""Sifting the instants that matter out of very many, without parsing each of them."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import count
from operator import itemgetter
from typing import NamedTuple

from bestbefore.dates.instants import InstantReader, Moment, reader_of
from bestbefore.dates.moments import SKEW
from bestbefore.dates.parser import DateParser
from bestbefore.dates.shapes import by_shape, picked

KEPT_DATES = 1000  # the latest ones, which a column's signature covers; a limit keeps memory flat


class Instant(NamedTuple):
    text: str  # as it was written
    ms: int  # since the epoch


class _Ends:
    """One group's earliest instant and its latest ones.

    None between `earliest` and `floor` matters. Those from `future` on are in the future.
    """

    __slots__ = ("earliest", "earliest_text", "floor", "future", "late", "ms_of")

    def __init__(self, reader: InstantReader, future: Moment) -> None:
        self.floor, self.earliest = reader.trusted()
        self.earliest_text = ""
        self.future = future
        self.ms_of = reader.ms_of
        self.late: list[tuple[Moment, str]] = []

    def thin_out(self) -> None:
        """Keep the latest that have come, and the latest of those in the future."""
        self.late.sort(key=itemgetter(0))
        cut = bisect(self.late, (self.future,))
        come, to_come = _last_distinct(self.late[:cut]), _last_distinct(self.late[cut:])
        if len(come) == KEPT_DATES:
            self.floor = come[0][0]
        self.late = come + to_come

    def instants(self) -> list[Instant]:
        self.thin_out()
        late = [entry for entry in self.late if entry[0] != self.earliest]
        kept = [(self.earliest, self.earliest_text), *late]
        return [Instant(text, self.ms_of(moment)) for moment, text in kept]


def _last_distinct(entries: list[tuple[Moment, str]]) -> list[tuple[Moment, str]]:
    """Return one entry for each of the last moments of a sorted list."""
    kept = entries[-1:]
    for entry in reversed(entries):
        if entry[0] != kept[-1][0]:
            if len(kept) == KEPT_DATES:
                break
            kept.append(entry)
    return kept[::-1]


class Sieve:
    """Takes the instants out of batches of texts, and keeps those that decide each group's summary.

    They are the earliest, the latest up to `now` (epoch ms), and the latest of all.
    """

    def __init__(self, parser: DateParser, now: int) -> None:
        self._parser = parser
        self._now = now
        # By kind of reader, whose moments do not compare with another's; and then by group.
        self._ends: dict[type[InstantReader], dict[str, _Ends]] = {}
        self.future = 0  # how many of the instants taken are in the future

    def take(self, texts: Sequence[str], groups: Sequence[str] | str) -> Sequence[int]:
        """Take the instants. Return the indexes of the other texts, in order.

        `groups` names the group of each text, or the one of them all.
        """
        left: list[int] = []
        for shape, indexes in by_shape(texts).items():
            if reader := reader_of(shape, self._parser):
                their_groups = groups if isinstance(groups, str) else picked(groups, indexes)
                doubted = self._sift(reader, picked(texts, indexes), their_groups)
                left += [indexes[at] for at in doubted]
            elif len(indexes) == len(texts):
                return indexes
            else:
                left += indexes
        return sorted(left)

    def count_groups(self) -> int:
        """Return how many groups there are at least."""
        return max(map(len, self._ends.values()), default=0)

    def kept(self) -> Iterator[tuple[str, list[Instant]]]:
        """Yield groups with their instants that matter. A group may come twice."""
        for by_group in self._ends.values():
            yield from ((group, ends.instants()) for group, ends in by_group.items())

    def _sift(
        self, reader: InstantReader, texts: Sequence[str], groups: Sequence[str] | str
    ) -> list[int]:
        """Take texts of one shape. Return the indexes of those that only the parser can judge."""
        moments = reader.moments(texts)
        first, last = reader.trusted()
        future = reader.moment_at(self._now + SKEW + 1)
        by_group = self._ends.setdefault(type(reader), {})
        doubted = []
        for at in _outside_ends(moments, groups, by_group):
            moment, group = moments[at], groups if isinstance(groups, str) else groups[at]
            if not first < moment < last:
                doubted.append(at)
                continue
            if (ends := by_group.get(group)) is None:
                ends = by_group[group] = _Ends(reader, future)
            if moment < ends.earliest:
                ends.earliest, ends.earliest_text = moment, texts[at]
            self.future += moment >= future
            if moment > ends.floor:
                ends.late.append((moment, texts[at]))
                if len(ends.late) > 4 * KEPT_DATES:
                    ends.thin_out()
        return doubted


def _outside_ends(
    moments: list[Moment], groups: Sequence[str] | str, by_group: dict[str, _Ends]
) -> Sequence[int]:
    """Return the indexes of the moments that may matter, which soon are very few."""
    if not isinstance(groups, str):
        each = zip(count(), moments, map(by_group.get, groups))
        return [at for at, one, ends in each if not (ends and ends.earliest <= one <= ends.floor)]
    if groups not in by_group:
        return range(len(moments))
    earliest, floor = by_group[groups].earliest, by_group[groups].floor
    return [at for at, moment in enumerate(moments) if not earliest <= moment <= floor]
