"""The hundred newest climate headlines, from eight feeds and ReliefWeb."""

from collections.abc import Mapping
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from bestbefore import ConfigError, Part, Seed, feed_dates
from bestbefore.catalog._answers import either_secret, expect, headline, headlines, ms, newest_first

if TYPE_CHECKING:
    from bestbefore import Run

FEEDS = {
    "Carbon Brief": "https://www.carbonbrief.org/feed",
    "The Guardian Environment": "https://www.theguardian.com/environment/climate-crisis/rss",
    "NASA Earth Observatory": "https://earthobservatory.nasa.gov/feeds/earth-observatory.rss",
    "UNEP": "https://www.unep.org/rss.xml",
    "Phys.org Earth Science": "https://phys.org/rss-feed/earth-news/earth-sciences/",
    "Copernicus Climate": "https://climate.copernicus.eu/rss.xml",
    "Inside Climate News": "https://insideclimatenews.org/feed/",
    "Climate Central": "https://www.climatecentral.org/rss",
}
RELIEFWEB = "https://api.reliefweb.int/v2/reports"
REPORTS = {
    "limit": 20,
    "preset": "latest",
    "filter[field]": "theme.id",
    "filter[value]": 4588,  # "Climate Change and Environment"
    "fields[include][]": ["title", "url_alias", "date.created", "source"],
}
SKIPPED = "skipped: no RELIEFWEB_APPNAME"


async def reliefweb(run: "Run") -> list[dict[str, Any]] | str:
    try:
        appname = either_secret(run, "RELIEFWEB_APPNAME", "RELIEFWEB_APP_NAME")
    except ConfigError:
        run.log.debug(SKIPPED)
        return SKIPPED
    answer = (await run.http.get(RELIEFWEB, params=REPORTS | {"appname": appname})).json()
    reports = [expect(row, "fields") for row in expect(answer, "data")]
    return [headline(as_item(report), run) for report in reports if report.get("title")]


def as_item(report: dict[str, Any]) -> dict[str, Any]:
    date, link = report.get("date", {}).get("created"), report.get("url_alias")
    return {"id": "", "title": report["title"], "link": link, "summary": "", "date": date}


def combine(parts: Mapping[str, Part]) -> dict[str, Any]:
    feeds = {
        name: [item | {"source": name} for item in part.data if item["link"]]
        for name, part in parts.items()
        if part.data != SKIPPED
    }
    return {"feeds": feeds, "fetchedAt": max((ms(parts[n].fetched_at) for n in feeds), default=0)}


def public(data: dict[str, Any]) -> dict[str, Any]:
    by_url: dict[str, dict[str, Any]] = {}
    for item in newest_first([item for items in data["feeds"].values() for item in items]):
        by_url.setdefault(item["link"], item)
    items = [
        {
            "id": sha256(url.encode()).hexdigest()[:16],
            "title": item["title"],
            "url": url,
            "sourceName": item["source"],
            "summary": item["summary"],
            "publishedAt": item["publishedAt"],
        }
        for url, item in by_url.items()
    ]
    return {"items": items[:100], "fetchedAt": data["fetchedAt"]}


PARTS: dict[str, Any] = {name: partial(headlines, url) for name, url in FEEDS.items()}

seed = Seed(
    "climateNews",
    parts=PARTS | {"ReliefWeb Disasters": reliefweb},
    combine=combine,
    key="climate:news-intelligence:v1",
    ignore=["fetchedAt"],
    every="30m",
    max_stale="90m",
    max_content_age="7d",
    content_dates=lambda data: {name: feed_dates(items) for name, items in data["feeds"].items()},
    transform=public,
    count=lambda data: len(data["items"]),
)
