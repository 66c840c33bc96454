"""The newest headlines of nine feeds, by category. Each feed is judged on its own."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from bestbefore import Part, Seed, feed_dates
from bestbefore.catalog._answers import headlines, iso, newest_first

FEEDS = {
    "BBC World": ("politics", "https://feeds.bbci.co.uk/news/world/rss.xml"),
    "Guardian World": ("politics", "https://www.theguardian.com/world/rss"),
    "NPR News": ("us", "https://feeds.npr.org/1001/rss.xml"),
    "France 24": ("europe", "https://www.france24.com/en/rss"),
    "DW News": ("europe", "https://rss.dw.com/xml/rss-en-all"),
    "Al Jazeera": ("middleeast", "https://www.aljazeera.com/xml/rss/all.xml"),
    "Hacker News": ("tech", "https://hnrss.org/frontpage"),
    "The Verge": ("tech", "https://www.theverge.com/rss/index.xml"),
    "Financial Times": ("finance", "https://www.ft.com/rss/home"),
}
PER_FEED, PER_CATEGORY = 5, 20
ALERT = re.compile(r"\b(breaking|urgent|state of emergency)\b", re.IGNORECASE)


def digest(parts: Mapping[str, Part]) -> dict[str, Any]:
    """Old items stay, so that a stalled feed shows as old instead of vanishing."""
    items: dict[str, list[dict[str, Any]]] = {category: [] for category, _ in FEEDS.values()}
    for name, part in parts.items():
        items[FEEDS[name][0]] += [
            {
                "source": name,
                "title": item["title"],
                "link": item["link"],
                "snippet": item["summary"],
                "publishedAt": item["publishedAt"],
                "isAlert": bool(ALERT.search(item["title"])),
            }
            for item in newest_first(part.data)[:PER_FEED]
        ]
    latest = max(part.fetched_at for part in parts.values())
    statuses = {name: feed_status(parts.get(name), latest) for name in FEEDS}
    return {
        "categories": {c: {"items": newest_first(i)[:PER_CATEGORY]} for c, i in items.items()},
        "feedStatuses": {name: status for name, status in statuses.items() if status},
        "generatedAt": iso(latest),
    }


def feed_status(part: Part | None, latest: object) -> str | None:
    """Return what is wrong with a feed, in the payload's words, or None."""
    if part is None:
        return "empty"
    if part.fetched_at != latest:
        return "timeout"
    dated = [item["publishedAt"] is not None for item in part.data]
    return None if all(dated) else "partial-undated" if any(dated) else "all-undated"


seed = Seed(
    "newsDigest",
    parts={name: partial(headlines, url) for name, (_, url) in FEEDS.items()},
    combine=dict,
    key="news:digest:v1:full:en",
    ignore=["generatedAt"],
    every="15m",
    timeout="30s",
    max_stale="45m",
    max_content_age="7d",
    max_part_age="7d",
    content_dates=lambda parts: {name: feed_dates(part.data) for name, part in parts.items()},
    transform=digest,
    count=lambda data: sum(len(category["items"]) for category in data["categories"].values()),
)
