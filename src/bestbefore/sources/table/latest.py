"""Thinning out a long Arrow column of dates or timestamps, before any becomes a Python object."""

from datetime import tzinfo
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bestbefore.dates.moments import from_ms
from bestbefore.dates.sieve import KEPT_DATES

_TAIL_ROWS = 4 * KEPT_DATES


class LatestDates:
    """What a `Sample` would keep: the earliest, the latest up to `now`, and the latest of all.

    `kind` is the column's Arrow type, `now` is in epoch ms, and `zone` that of times without one.
    """

    def __init__(self, kind: Any, now: int, zone: tzinfo) -> None:
        local = from_ms(now).astimezone(zone)
        if pa.types.is_date(kind):
            self._now = pa.scalar(local.date(), kind)
        else:
            self._now = pa.scalar(local if kind.tz else local.replace(tzinfo=None), kind)
        self._earliest = self._past = self._future = pa.array([], kind)

    def add(self, dates: Any) -> None:
        """Consider a batch of dates, none of them null."""
        if not len(dates):
            return
        both = pa.concat_arrays([self._earliest, pa.repeat(pc.min(dates), 1)])
        self._earliest = pa.repeat(pc.min(both), 1)
        if len(dates) > _TAIL_ROWS:  # in a file that is in order, its end rules out all the rest
            self._add_latest(dates[-_TAIL_ROWS:])
        self._add_latest(dates)

    def values(self) -> Any:
        return pa.concat_arrays([self._earliest, self._past, self._future])

    def _add_latest(self, dates: Any) -> None:
        is_future = pc.greater(dates, self._now)
        if is_future.true_count:
            self._future = _latest(self._future, dates.filter(is_future))
            dates = dates.filter(pc.invert(is_future))
        self._past = _latest(self._past, dates)


def _latest(kept: Any, dates: Any) -> Any:
    """Return the latest distinct dates of both, oldest first, as `kept` is."""
    if len(kept) == KEPT_DATES:
        dates = dates.filter(pc.greater(dates, kept[0]))
    return pa.concat_arrays([kept, dates]).unique().sort()[-KEPT_DATES:]
