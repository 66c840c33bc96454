"""The made-up fleet's sources. What each gives depends only on the time since the demo began."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from zlib import crc32

from bestbefore.dates.moments import HOUR, from_ms, to_ms
from bestbefore.errors import FetchError
from bestbefore.runner.context import Run

ONGOING = -(10**6)  # hours ago: the end of a span that outlasts the demo
_ITEMS, _ITEMS_WHEN_CUT = 12, 3
_RELEASED_EARLY = timedelta(minutes=10)

# Each with the frequency that it declares, and its age in days when the demo begins.
_DATA_SETS = (
    ("Bus stops", "R/P1M", 48),
    ("Building permits", "R/P1W", 16),
    ("Street trees", "R/P1Y", 200),
    ("School places", "R/P3M", 35),
    ("Council spending", "R/P1M", 12),
    ("Census", "irregular", 1900),
)
_DAILY_DATA_SETS = ("Bicycle counts", "Road works", "Library loans")


@dataclass(frozen=True)
class Posts:
    """A fetch that posts about every `gap_hours`, with dates that are `lag_hours` old.

    `start` is the demo's start in epoch ms. `quiet` (it posts nothing), `down` (it fails) and
    `cut` (most items are missing) are spans, from and to, in hours before that.
    """

    start: int
    gap_hours: float
    quiet: tuple[int, int] = (0, 0)
    down: tuple[int, int] = (0, 0)
    cut: tuple[int, int] = (0, 0)
    lag_hours: int = 0

    async def __call__(self, run: Run) -> list[dict[str, Any]]:
        hours_ago = (self.start - to_ms(run.now)) / HOUR
        if _is_within(self.down, hours_ago):
            raise FetchError("HTTP 503 Service Unavailable from a made-up publisher", status=503)
        wanted = _ITEMS_WHEN_CUT if _is_within(self.cut, hours_ago) else _ITEMS
        latest = self.quiet[0] if _is_within(self.quiet, hours_ago) else hours_ago
        items: list[dict[str, Any]] = []
        number = int(latest // self.gap_hours)
        while len(items) < wanted:
            jitter = crc32(b"%d" % number) % 100 / 150  # up to two thirds of a gap
            posted = (number + jitter) * self.gap_hours
            if posted >= hours_ago and not _is_within(self.quiet, posted):
                date = from_ms(self.start - round((posted + self.lag_hours) * HOUR))
                items.append({"title": f"Made-up item {9000 - number}", "date": date.isoformat()})
            number += 1
        return items


def _is_within(span: tuple[int, int], hours_ago: float) -> bool:
    return span[0] > hours_ago > span[1]


@dataclass(frozen=True)
class DailyRelease:
    """A fetch whose releases come a little before they are due, until the one at `missed`."""

    missed: datetime

    async def __call__(self, run: Run) -> list[dict[str, Any]]:
        never_came = self.missed - _RELEASED_EARLY
        days_back = max(1, -((run.now - never_came) // timedelta(days=1)))
        dates = [never_came - timedelta(days=days_back + number) for number in range(_ITEMS)]
        return [{"title": f"Made-up prices of {d:%d %B}", "date": d.isoformat()} for d in dates]


def portal_listing(start: datetime, now: datetime) -> str:
    """Return a DCAT `data.json` in which two data sets are overdue at `start`."""
    dated = [(title, often, start - timedelta(days=age)) for title, often, age in _DATA_SETS]
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    dated += [(title, "R/P1D", midnight) for title in _DAILY_DATA_SETS]
    data_sets = [
        {
            "identifier": title.lower().replace(" ", "-"),
            "title": title,
            "publisher": {"name": "City of Erewhon (made up)"},
            "accrualPeriodicity": often,
            "modified": modified.isoformat(),
        }
        for title, often, modified in dated
    ]
    return json.dumps({"dataset": data_sets})
