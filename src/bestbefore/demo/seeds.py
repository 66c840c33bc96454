"""The made-up fleet's seeds: some that are well, and one for each kind of trouble."""

from datetime import datetime, timedelta
from functools import partial
from typing import Any

from bestbefore.core.seed import Seed
from bestbefore.dates.moments import to_ms
from bestbefore.demo.sources import ONGOING, DailyRelease, Posts

_RUNBOOKS = "https://wiki.example.org/runbooks"
_LATE_BY = timedelta(hours=3)  # at least, and under an hour more: the deadline is on the hour
_EARLIER_COPIES = 3  # so that there is something to roll back to, more than once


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
    return Seed(
        name, every=every, fetch=fetch, content_dates=_dates, keep=_EARLIER_COPIES, **settings
    )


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
