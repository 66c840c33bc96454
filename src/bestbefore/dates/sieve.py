"""Sifting the instants that matter out of very many, without parsing each of them."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, count, repeat
from operator import gt, itemgetter, lt
from typing import NamedTuple

from bestbefore.dates.instants import InstantReader, Moment, reader_of
from bestbefore.dates.moments import SKEW
from bestbefore.dates.parser import DateParser
from bestbefore.dates.shapes import by_shape, picked

KEPT_DATES = 1000  # the latest ones, which a column's signature covers; a limit keeps memory flat

_Entry = tuple[Moment, str]  # with the text that it was read from
_MOMENT = itemgetter(0)


class Instant(NamedTuple):
    text: str  # as it was written
    ms: int  # since the epoch


class _Ends:
    """A group's earliest instant and its latest ones. From `future` on, they have not come."""

    __slots__ = ("_future", "_late", "_ms_of", "earliest", "floor")

    def __init__(self, reader: InstantReader, future: Moment) -> None:
        first, last = reader.trusted()
        self.earliest: _Entry = (last, "")
        self.floor = first  # none between the earliest and this matters
        self._future = future
        self._late: list[_Entry] = []
        self._ms_of = reader.ms_of

    def add(self, entries: list[_Entry]) -> None:
        """Consider one or more instants, which are sorted."""
        self.earliest = min(self.earliest, entries[0], key=_MOMENT)
        self._late += entries[bisect_right(entries, self.floor, key=_MOMENT) :]
        if len(self._late) > 3 * KEPT_DATES:
            self._thin_out()

    def instants(self) -> list[Instant]:
        self._thin_out()
        late = [entry for entry in self._late if entry[0] != self.earliest[0]]
        return [Instant(text, self._ms_of(moment)) for moment, text in (self.earliest, *late)]

    def _thin_out(self) -> None:
        """Keep the latest that have come, and the latest of those in the future."""
        self._late.sort(key=_MOMENT)
        cut = bisect_left(self._late, self._future, key=_MOMENT)
        come, to_come = _last_distinct(self._late[:cut]), _last_distinct(self._late[cut:])
        if len(come) == KEPT_DATES:
            self.floor = come[0][0]
        self._late = come + to_come


def _last_distinct(entries: list[_Entry]) -> list[_Entry]:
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
        doubted: list[int] = []
        for group, indexes in _outside_ends(moments, groups, by_group).items():
            indexes.sort(key=moments.__getitem__)
            start = bisect_right(indexes, first, key=moments.__getitem__)
            end = bisect_left(indexes, last, key=moments.__getitem__)
            doubted += indexes[:start] + indexes[end:]
            if entries := [(moments[at], texts[at]) for at in indexes[start:end]]:
                self.future += len(entries) - bisect_left(entries, future, key=_MOMENT)
                if group not in by_group:
                    by_group[group] = _Ends(reader, future)
                by_group[group].add(entries)
        return doubted


def _outside_ends(
    moments: list[Moment], groups: Sequence[str] | str, by_group: dict[str, _Ends]
) -> dict[str, list[int]]:
    """Return by group the indexes of the moments that may matter, which soon are few as a rule."""
    if isinstance(groups, str):
        ends = by_group.get(groups)
        if ends is None or ends.floor < ends.earliest[0]:  # it has too few to rule any out
            return {groups: list(range(len(moments)))}
        late = compress(count(), map(gt, moments, repeat(ends.floor)))
        early = compress(count(), map(lt, moments, repeat(ends.earliest[0])))
        return {groups: [*early, *late] if min(moments) < ends.earliest[0] else list(late)}
    outside = defaultdict(list)
    for at, moment, ends in zip(count(), moments, map(by_group.get, groups)):
        if ends is None or moment > ends.floor or moment < ends.earliest[0]:
            outside[groups[at]].append(at)
    return outside
