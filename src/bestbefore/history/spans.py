"""Measuring time within spans, such as those that sweeps observed. All is in epoch milliseconds."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate, pairwise

from bestbefore.dates.moments import DAY


class Spans:
    """Stretches of time, in order, that do not overlap."""

    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        self._spans = list(spans)
        self._starts = [start for start, _ in self._spans]
        self._totals = list(accumulate(end - start for start, end in self._spans))

    def __contains__(self, moment: int) -> bool:
        position = bisect_right(self._starts, moment) - 1
        return position >= 0 and moment <= self._spans[position][1]

    def between(self, start: int, end: int) -> int:
        """Return how many of their milliseconds lie between two moments."""
        return self._before(end) - self._before(start) if start < end else 0

    def cut(self, start: int, end: int) -> list[tuple[int, int]]:
        """Return what lies between two moments."""
        first, last = bisect_right(self._starts, start), bisect_right(self._starts, end)
        near = ((max(a, start), min(b, end)) for a, b in self._spans[max(first - 1, 0) : last])
        return [(a, b) for a, b in near if a <= b]

    def _before(self, moment: int) -> int:
        position = bisect_right(self._starts, moment) - 1
        if position < 0:
            return 0
        return self._totals[position] - max(self._spans[position][1] - moment, 0)


Share = tuple[Spans, int, int, int]
"""The time of some spans from a start to an end, and how many times it counts."""


def by_day(shares: Iterable[Share]) -> Counter[int]:
    """Return the milliseconds of these shares in each UTC day, by days since the epoch."""
    steps: defaultdict[Spans, Counter[int]] = defaultdict(Counter)
    for spans, start, end, weight in shares:
        if start < end:
            steps[spans][start] += weight
            steps[spans][end] -= weight
    days: Counter[int] = Counter()
    for spans, changes in steps.items():
        midnights = range((min(changes) // DAY + 1) * DAY, max(changes), DAY)
        weight = 0
        for start, end in pairwise(sorted({*changes, *midnights})):
            weight += changes[start]
            days[start // DAY] += weight * spans.between(start, end)
    return days
