"""The few dates of a long column that come to the same as all of them."""

from collections.abc import Iterable
from heapq import nlargest, nsmallest
from itertools import filterfalse

from bestbefore.dates.parser import AmbiguousDate, DateParser
from bestbefore.dates.sieve import KEPT_DATES
from bestbefore.dates.stamp import Stamp
from bestbefore.errors import start_of


class Sample:
    """A bounded selection of a column's dates, which gives the same summary as all of them.

    It keeps the earliest, the latest up to `now` (epoch ms), the latest of all, and one that shows
    whether the day or the month comes first. It does so for both orders, since the order is decided
    later.
    """

    def __init__(self, parser: DateParser, now: int) -> None:
        self._parser = parser
        self._now = now
        self._dates: dict[str, tuple[Stamp | None, Stamp | None]] = {}
        self._unreadable: list[str] = []

    def add(self, text: str) -> bool:
        """Consider a text for the sample, and return whether it is a date."""
        if text in self._dates:
            return True
        stamp = self._parser.read(text)
        if stamp is None:
            is_date = self._parser.unit_of(text) is not None
            if not is_date and len(self._unreadable) < 10:
                self._unreadable.append(start_of(text, 100))
            return is_date
        self._dates[text] = stamp if isinstance(stamp, AmbiguousDate) else (stamp, stamp)
        if len(self._dates) > 12 * KEPT_DATES:  # thinning keeps about a third at most
            self._thin_out()
        return True

    def unseen(self, texts: Iterable[str]) -> Iterable[str]:
        """Return the texts that it does not hold already."""
        return filterfalse(self._dates.__contains__, texts)

    def texts(self) -> list[str]:
        """Return the kept dates as they were written, and a few texts that were no dates."""
        self._thin_out()
        return [*self._dates, *self._unreadable]

    def _thin_out(self) -> None:
        kept: set[str] = set()
        for order in (0, 1):
            dated = [(stamp, text) for text, pair in self._dates.items() if (stamp := pair[order])]
            come = [entry for entry in dated if entry[0].opens <= self._now]
            ends = [
                *nsmallest(1, dated),
                *nlargest(KEPT_DATES, come),
                *nlargest(KEPT_DATES, dated),
            ]
            kept.update(text for _, text in ends)
            kept.update([text for _, text in dated if not self._dates[text][1 - order]][:1])
        self._dates = {text: pair for text, pair in self._dates.items() if text in kept}
