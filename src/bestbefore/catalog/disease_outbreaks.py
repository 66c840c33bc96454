"""Disease outbreaks, merged from the WHO, two news feeds and ThinkGlobalHealth."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from bestbefore import FetchError, Part, Seed, feed_dates, read_date, read_feed
from bestbefore.catalog._answers import from_ms, ms
from bestbefore.catalog._countries import country_in
from bestbefore.catalog._outbreak import Outbreak, alerts_in, mentions_illness, number, outbreak

if TYPE_CHECKING:
    from bestbefore import Run

WHO = (
    "https://www.who.int/api/emergencies/diseaseoutbreaknews?sf_provider=dynamicProvider372"
    "&sf_culture=en&$orderby=PublicationDateAndTime%20desc"
    "&$select=Title,ItemDefaultUrl,PublicationDateAndTime&$top=30"
)
WHO_PAGES = "https://www.who.int/emergencies/disease-outbreak-news/item"
FEEDS = {
    "CDC": "https://tools.cdc.gov/api/v2/resources/media/132608.rss",
    "Outbreak News Today": "https://outbreaknewstoday.com/feed/",
}
TRACKER = "ThinkGlobalHealth"
_TRACKER = "https://raw.githubusercontent.com/thinkglobalhealth/disease_tracker"
BUNDLE = f"{_TRACKER}/master/index_bundle.js"

DAY_MS = 86_400_000
MOST_ALERTS, MOST_OTHERS = 150, 50


async def who(run: "Run") -> list[Outbreak]:
    answer = (await run.http.get(WHO)).json()
    if not isinstance(answer, dict) or not isinstance(answer.get("value"), list):
        raise FetchError(f"the WHO sent no list of notices: {answer!s:.9999}")
    return [
        outbreak(
            "WHO",
            row["Title"],
            WHO_PAGES + (row.get("ItemDefaultUrl") or ""),
            "",
            row.get("PublicationDateAndTime"),
            ms(run.now),
        )
        for row in answer["value"]
        if row.get("Title")
    ]


async def news(source: str, run: "Run") -> list[Outbreak]:
    response = await run.http.get(FEEDS[source])
    return [
        outbreak(source, item["title"], item["link"], item["summary"], item["date"], ms(run.now))
        for item in read_feed(response.content, response.headers.get("content-type", ""))
    ]


async def tracker(run: "Run") -> list[Outbreak]:
    """Return the alerts of the 90 days up to the tracker's own newest one.

    Counting from there makes a stall show as old alerts, and not as none.
    """
    now = ms(run.now)
    days = [(_day(alert), alert) for alert in alerts_in((await run.http.get(BUNDLE)).text)]
    newest = max((day for day, _ in days if day and day < now + 2 * DAY_MS), default=now)
    recent = [(day, alert) for day, alert in days if day is None or day >= newest - 90 * DAY_MS]
    recent.sort(key=lambda pair: -(pair[0] or 0) if (pair[0] or 0) <= newest else 0)
    alerts = {(item := _alert(alert, day, now))["id"]: item for day, alert in recent}
    return list(alerts.values())[:MOST_ALERTS]


def _day(alert: dict[str, str]) -> int | None:
    return read_date(alert.get("date"), date_format="%m/%d/%Y")


def _alert(alert: dict[str, str], day: int | None, now: int) -> Outbreak:
    disease, place = alert.get("diseases", ""), alert.get("place_name", "")
    written = day and str(from_ms(day).date())
    link, summary = alert.get("link", ""), alert.get("summary", "")
    item = outbreak(TRACKER, f"{disease} – {place} {written}", link, summary, written, now)
    if day and now < day < now + DAY_MS:  # today's alerts are not from tonight
        item["publishedAt"] = now
    return item | {
        "disease": disease,
        "location": place,
        "countryCode": country_in(alert.get("country", "").rpartition(",")[2])
        or country_in(place.rpartition(",")[2]),
        "lat": number(alert.get("lat", "")),
        "lng": number(alert.get("lng", "")),
        "cases": int(number(alert.get("cases", ""))),
    }


SOURCES: dict[str, Any] = {
    "WHO": who,
    **{source: partial(news, source) for source in FEEDS},
    TRACKER: tracker,
}


def combine(parts: Mapping[str, Part]) -> dict[str, Any]:
    fetched_at = max(part.fetched_at for part in parts.values())
    return merged([item for part in parts.values() for item in part.data], ms(fetched_at))


def adopt(stored: dict[str, Any]) -> dict[str, Part]:
    """Return the parts in another writer's payload.

    A date within an hour of that writer's run was made up by it, and counts as missing.
    """
    fetched_at = read_date(stored.get("fetchedAt")) or 0
    parts: dict[str, Part] = {}
    for item in stored.get("outbreaks", []):
        invented = not fetched_at or item["publishedAt"] > fetched_at - DAY_MS // 24
        date = None if invented else item["publishedAt"]
        helpers = {"_publishedAtIsSynthetic": invented, "_originalPublishedMs": date}
        part = parts.setdefault(item["sourceName"], Part([], from_ms(fetched_at)))
        part.data.append(item | helpers | {"_writtenDate": date})
    return parts


def merged(items: list[Outbreak], fetched_at: int) -> dict[str, Any]:
    """Return the tracker's alerts, and the newest other report per disease and country."""

    def recency(item: Outbreak) -> int:  # no undated or future item may displace a dated one
        own_date = item["_originalPublishedMs"] or 0
        return own_date if own_date < fetched_at + DAY_MS else 0

    reports = [
        item
        for item in sorted(items, key=recency, reverse=True)
        if item["sourceName"] not in FEEDS
        or mentions_illness(f"{item['disease']} {item['summary']}")
    ]
    others: dict[tuple[str, str], Outbreak] = {}
    for item in reports:
        if item["sourceName"] != TRACKER:
            place = item["countryCode"] or item["location"]
            others.setdefault((item["disease"].lower(), place), item)
    alerts = [item for item in reports if item["sourceName"] == TRACKER]
    outbreaks = sorted([*alerts, *list(others.values())[:MOST_OTHERS]], key=recency, reverse=True)
    # Duplicates are dated too: which one is shown changes as a future date comes, the set does not.
    oldest = min(filter(None, map(recency, outbreaks)), default=0)
    return {
        "outbreaks": outbreaks,
        "fetchedAt": fetched_at,
        "alertLevelMethodologyVersion": "v1",
        "_reports": [item for item in reports if not 0 < recency(item) < oldest],
    }


def own_dates(data: dict[str, Any]) -> dict[str, Any]:
    """Return by source the dates that publishers gave, and none that we filled in."""
    items: dict[str, list[Any]] = {}
    for item in data["_reports"]:
        date = None if item["_publishedAtIsSynthetic"] else item["_writtenDate"]
        entry = {"id": item["id"], "title": item["disease"], "link": "", "summary": ""}
        items.setdefault(item["sourceName"], []).append(entry | {"date": date})
    return {
        source: feed_dates(entries) if source in FEEDS else [entry["date"] for entry in entries]
        for source, entries in items.items()
    }


def without_helpers(data: dict[str, Any]) -> dict[str, Any]:
    def public(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if not name.startswith("_")}

    return public(data) | {"outbreaks": [public(item) for item in data["outbreaks"]]}


seed = Seed(
    "diseaseOutbreaks",
    parts=SOURCES,
    combine=combine,
    adopt=adopt,
    key="health:disease-outbreaks:v1",
    ignore=["fetchedAt"],
    source_version="who-api-cdc-ont-v6",
    every="6h",
    max_stale="48h",
    max_content_age="9d",
    count=lambda data: len(data["outbreaks"]),
    content_dates=own_dates,
    transform=without_helpers,
)
