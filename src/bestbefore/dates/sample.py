"""The few dates of a long column that come to the same as all of them."""

from heapq import nlargest, nsmallest

from bestbefore.dates.parser import DateParser, Either
from bestbefore.dates.stamp import Stamp

_KEPT = 1000


class Sample:
    """It keeps the earliest, the latest that have come, the latest that have not, and any that
    tell whether the day or the month comes first: under both orders, since that is decided later.
    """

    def __init__(self, spelling: DateParser, now: int) -> None:
        self._spelling = spelling
        self._now = now
        self._dates: dict[str, tuple[Stamp | None, Stamp | None]] = {}
        self._odd: list[str] = []

    def add(self, text: str) -> bool:
        """Whether it is a date."""
        if text in self._dates:
            return True
        stamp = self._spelling.read(text)
        if stamp is None:
            is_date = self._spelling.unit_of(text) is not None
            if not is_date and len(self._odd) < 10:
                self._odd.append(text[:100])
            return is_date
        self._dates[text] = stamp if isinstance(stamp, Either) else (stamp, stamp)
        if len(self._dates) > 12 * _KEPT:
            self._thin_out()
        return True

    def texts(self) -> list[str]:
        self._thin_out()
        return [*self._dates, *self._odd]

    def _thin_out(self) -> None:
        kept: set[str] = set()
        for order in (0, 1):
            dated = [(stamp, text) for text, pair in self._dates.items() if (stamp := pair[order])]
            come = [entry for entry in dated if entry[0].opens <= self._now]
            ends = [*nsmallest(1, dated), *nlargest(_KEPT, come), *nlargest(_KEPT, dated)]
            kept.update(text for _, text in ends)
            kept.update([text for _, text in dated if not self._dates[text][1 - order]][:1])
        self._dates = {text: pair for text, pair in self._dates.items() if text in kept}
