"""A made-up fleet with ten days behind it, lived through by the real runner and sweeps."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from zlib import crc32

from bestbefore.core.seed import Seed
from bestbefore.dates.moments import HOUR, from_ms, to_ms
from bestbefore.errors import FetchError
from bestbefore.history.sweeper import Sweeper
from bestbefore.loading import Config
from bestbefore.runner.context import Run
from bestbefore.runner.outside import parse_report, take_report
from bestbefore.runner.run import run_seed
from bestbefore.server_state import ServerState

_PAST_HOURS, _STEP_HOURS = 240, 2
_ONGOING = -(10**6)  # hours ago: the end of a span that outlasts the demo
_UNOBSERVED_HOURS = range(150, 156)  # a gap, so that the timelines show one


@dataclass(frozen=True)
class _Source:
    """A fetch that posts about every `gap` hours, with dates that are `lag` hours old.

    `start` is the demo's start in epoch ms. `quiet` (it posts nothing) and `down` (it fails) are
    spans, from and to, in hours before that.
    """

    start: int
    gap: float
    quiet: tuple[int, int] = (0, 0)
    down: tuple[int, int] = (0, 0)
    lag: int = 0

    async def __call__(self, run: Run) -> list[dict[str, Any]]:
        ago = (self.start - to_ms(run.now)) / HOUR
        if self.down[0] > ago > self.down[1]:
            raise FetchError("HTTP 503 Service Unavailable from a made-up publisher", status=503)
        items: list[dict[str, Any]] = []
        number = int((self.quiet[0] if self.quiet[0] > ago > self.quiet[1] else ago) // self.gap)
        while len(items) < 12:
            posted = (number + crc32(b"%d" % number) % 100 / 150) * self.gap
            if posted >= ago and not self.quiet[0] > posted > self.quiet[1]:
                date = from_ms(self.start - round((posted + self.lag) * HOUR))
                items.append({"title": f"Made-up item {9000 - number}", "date": date.isoformat()})
            number += 1
        return items


def _dates(items: list[dict[str, Any]]) -> list[str]:
    return [item["date"] for item in items]


def _seeds(start: int) -> list[Seed]:
    source = partial(_Source, start)

    def seed(name: str, every: str, **settings: Any) -> Seed:
        return Seed(name, every=every, content_dates=_dates, **settings)

    topics = {"cyber": source(3), "energy": source(5), "trade": source(4)}
    topics["maritime"] = source(6, down=(110, _ONGOING))
    return [
        seed("ferryTimetable", "2h", fetch=source(9, down=(15, _ONGOING)), max_content_age="3d"),
        seed(
            "outbreakNotices", "6h", fetch=source(50, quiet=(255, _ONGOING)), max_content_age="9d"
        ),
        seed("cropYields", "12h", fetch=source(100, lag=2200), max_silence="7d", tags=["farming"]),
        seed("riverLevels", "2h", fetch=source(1, down=(100, 84)), max_content_age="12h"),
        seed("exchangeRates", "4h", fetch=source(24), max_content_age="2 business days"),
        seed("airQuality", "2h", fetch=source(2, quiet=(70, 45)), max_content_age="8h"),
        seed("tideGauges", "1m", fetch=source(0.02), max_stale="5h", max_content_age="6h"),
        seed("recallNotices", "6h", fetch=source(40), max_content_age="7d", tags=["safety"]),
        seed(
            "portCalls",
            "2h",
            fetch=source(3, down=(3, _ONGOING)),
            max_stale="1d",
            max_content_age="2d",
        ),
        Seed(
            "topicWatch",
            parts=topics,
            every="4h",
            count=lambda data: sum(map(len, data.values())),
            content_dates=lambda data: {n: _dates(items) for n, items in data.items()},
            max_content_age="1d",
            max_part_age="2d",
        ),
        Seed("nightlyExport", max_stale="26h"),
    ]


def fleet() -> ServerState:
    """Return a server's state, after running ten days of the fleet on a pretend clock."""
    start = datetime.now(UTC)
    config = Config(Path(__file__), {"store": "sqlite:///:memory:"}, {})
    *fetched, export = config.seeds = _seeds(to_ms(start))
    moment = start
    past = ServerState(config, lambda: moment)
    sweeper = Sweeper(past, max_gap_ms=(_STEP_HOURS + 1) * HOUR)
    for hours in range(_PAST_HOURS, -1, -_STEP_HOURS):
        if hours in _UNOBSERVED_HOURS:
            continue
        for number, seed in enumerate(fetched):
            if hours % max(seed.schedule.two_runs().ms // 2 // HOUR, _STEP_HOURS) == 0:
                moment = start - timedelta(hours=hours, minutes=number * 7 % 40 + 12)
                run_seed(seed, store=config.store, clock=past.clock)
        moment = start - timedelta(hours=hours, seconds=30)
        if hours % 24 == 18 and hours > 24:
            told = parse_report(export, {"recordCount": 48_200 - hours}, past.now())
            take_report(export, told, config.store, past.now())
        sweeper.sweep()
    return ServerState(config)
