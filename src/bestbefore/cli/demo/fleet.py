"""A made-up fleet with ten days behind it, lived through by the real runner and sweeps."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from zlib import crc32

from bestbefore.cli.demo.story import serving
from bestbefore.cli.demo.tables import table_at, table_seeds
from bestbefore.config import Config
from bestbefore.dates.moments import HOUR, Clock, from_ms, to_ms
from bestbefore.engine.run import run_seed
from bestbefore.errors import FetchError
from bestbefore.fetch.run import Run
from bestbefore.model.seed import Seed
from bestbefore.monitor.sweeper import ServerState, Sweeper
from bestbefore.project import Project

_PAST_HOURS, _STEP_HOURS = 240, 2
_UNOBSERVED_HOURS = range(150, 156)  # a gap, so that the timelines show one
_RUNBOOKS = "https://wiki.example.org/runbooks"
_LATE_BY = timedelta(hours=3)  # at least, and under an hour more: the deadline is on the hour
_COPIES = 3  # so that there is something to roll back to, more than once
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


class _Rewindable:
    """A clock that says `pretended` while that is set."""

    def __init__(self, real: Clock) -> None:
        self._real = real
        self.pretended: datetime | None = None

    def __call__(self) -> datetime:
        return self.pretended or self._real()


@contextmanager
def fleet(real_clock: Clock = lambda: datetime.now(UTC)) -> Iterator[ServerState]:
    """Yield a server's state, after running ten days of the fleet on a pretend clock."""
    start, clock = real_clock().astimezone(UTC), _Rewindable(real_clock)

    def reply(path: str) -> tuple[int, str]:
        return 200, table_at(path, start, clock()) or portal_listing(start, clock())

    with serving(reply) as url:
        tables = {"cityPortal": portal_table(url), **table_seeds(url)}
        document = {"store": "sqlite:///:memory:", "seeds": tables}
        config = Config(Path("demo.toml"), document, {})
        export = Seed("nightlyExport", max_stale="26h", owner="markets")
        config.declare([*made_up_seeds(start), *config.seeds, export])
        with config.store:
            _live_through_the_past(config, export, start, clock)
            yield ServerState(config, real_clock)


def _live_through_the_past(
    config: Config, export: Seed, start: datetime, clock: _Rewindable
) -> None:
    """Run and sweep up to `start`. `export` is watched: it reports each night, but not the last."""
    past = ServerState(config, clock)
    sweeper = Sweeper(past, max_gap_ms=(_STEP_HOURS + 1) * HOUR)
    fetched = [seed for seed in config.seeds if not seed.watched]
    for hours in range(_PAST_HOURS, -1, -_STEP_HOURS):
        if hours in _UNOBSERVED_HOURS:
            continue
        for number, seed in enumerate(fetched):
            if hours % max(seed.schedule.two_runs().ms // 2 // HOUR, _STEP_HOURS) == 0:
                minutes = 12 + 2 * (len(fetched) - number)  # in order, so inputs run first
                clock.pretended = start - timedelta(hours=hours, minutes=minutes)
                run_seed(seed, store=config.store, clock=clock)
        clock.pretended = start - timedelta(hours=hours, seconds=30)
        if hours % 24 == 18 and hours > 24:
            Project(config, clock=clock).report(export.name, 48_200 - hours)
        sweeper.sweep()
    clock.pretended = None


def made_up_seeds(start: datetime) -> list[Seed]:
    """Return the seeds that a function fetches, inputs first. `start` is in UTC."""
    return [*_transport(start), *_markets(start), *_environment(start), *_news(start)]


def portal_table(url: str) -> dict[str, Any]:
    """Return the portal's seed, as a file would declare it."""
    return {
        "portal": f"{url}/data.json",
        "every": "12h",
        "owner": "open-data",
        "publisher": "City of Erewhon",
        "tags": ["portal"],
        "description": "Each data set is judged by how often it says that it is updated.",
    }


def _dates(items: list[dict[str, Any]]) -> list[str]:
    return [item["date"] for item in items]


def _seed(name: str, every: str, fetch: Any, **settings: Any) -> Seed:
    return Seed(name, every=every, fetch=fetch, content_dates=_dates, keep=_COPIES, **settings)


def _transport(start: datetime) -> list[Seed]:
    """Return a dead job with two seeds downstream of it, and a job that has just begun to fail."""
    posts = partial(Posts, to_ms(start))
    seed = partial(_seed, owner="transport", tags=["shipping"], max_content_age="3d")
    timetable = seed(
        "ferryTimetable",
        "2h",
        posts(9, down=(15, ONGOING)),
        publisher="Lilliput Harbour",
        runbook=f"{_RUNBOOKS}/ferries",
        description="Sailings for the next two weeks.",
    )
    delays = seed("ferryDelays", "4h", posts(4), depends_on=[timetable])
    return [
        timetable,
        delays,
        seed("travelDigest", "6h", posts(6), depends_on=[delays], owner="newsroom"),
        seed(
            "portCalls",
            "2h",
            posts(3, down=(3, ONGOING)),
            max_stale="1d",
            publisher="Lilliput Harbour",
        ),
    ]


def _markets(start: datetime) -> list[Seed]:
    """Return a missed deadline, a rejected answer, and two seeds that are well."""
    posts = partial(Posts, to_ms(start))
    seed = partial(_seed, owner="markets", publisher="Ruritania Statistics", tags=["prices"])
    missed = (start - _LATE_BY).replace(minute=0, second=0, microsecond=0)
    return [
        seed(
            "fuelPrices",
            "2h",
            DailyRelease(missed),
            due=f"0 {missed.hour} * * *",
            grace="30m",
            runbook=f"{_RUNBOOKS}/fuel-prices",
            description="Released once a day, at a fixed time.",
        ),
        seed(
            "grainPrices",
            "2h",
            posts(3, cut=(7, ONGOING)),
            max_content_age="2d",
            reject={"shrink": "50%"},
            tags=["prices", "farming"],
            description="The list has shrunk from 12 prices to 3. Accept it, if that is right.",
        ),
        seed("exchangeRates", "4h", posts(24), max_content_age="2 business days"),
        seed("cropYields", "12h", posts(100, lag_hours=2200), max_silence="7d", tags=["farming"]),
    ]


def _environment(start: datetime) -> list[Seed]:
    """Return seeds that are well, two of them after an incident."""
    posts = partial(Posts, to_ms(start))
    seed = partial(_seed, owner="environment", publisher="Atlantis Observatory", tags=["sensors"])
    return [
        seed("riverLevels", "2h", posts(1, down=(100, 84)), max_content_age="12h"),
        seed("airQuality", "2h", posts(2, quiet=(70, 45)), max_content_age="8h"),
        seed("tideGauges", "1m", posts(0.02), max_stale="5h", max_content_age="6h"),
    ]


def _news(start: datetime) -> list[Seed]:
    """Return a quiet publisher, a seed with a failing part, and one that is well."""
    posts = partial(Posts, to_ms(start))
    topics = {"cyber": posts(3), "energy": posts(5), "trade": posts(4)}
    topics["maritime"] = posts(6, down=(110, ONGOING))
    seed = partial(_seed, publisher="Ministry of Health", tags=["safety"])
    return [
        seed("outbreakNotices", "6h", posts(50, quiet=(255, ONGOING)), max_content_age="9d"),
        seed("recallNotices", "6h", posts(40), max_content_age="7d"),
        Seed(
            "topicWatch",
            parts=topics,
            every="4h",
            count=lambda data: sum(map(len, data.values())),
            content_dates=lambda data: {n: _dates(items) for n, items in data.items()},
            max_content_age="1d",
            max_part_age="2d",
            owner="newsroom",
        ),
    ]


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
