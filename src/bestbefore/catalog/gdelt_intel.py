"""Six topics from GDELT's DOC API, each with its latest articles and two timelines.

A topic that the API fails takes its articles from the newest bulk file instead.
"""

import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from bestbefore import FetchError, Part, Seed, read_date
from bestbefore.catalog._answers import MAX_429S, stored
from bestbefore.catalog._gdelt_bulk import newest_entries
from bestbefore.catalog._values import from_ms, iso, link

if TYPE_CHECKING:
    from bestbefore import Run

API = "https://api.gdeltproject.org/api/v2/doc/doc"
TOPICS = {
    "military": '(military exercise OR troop deployment OR airstrike OR "naval exercise")',
    "cyber": '(cyberattack OR ransomware OR hacking OR "data breach" OR APT)',
    "nuclear": '(nuclear OR uranium enrichment OR IAEA OR "nuclear weapon" OR plutonium)',
    "sanctions": '(sanctions OR embargo OR "trade war" OR tariff OR "economic pressure")',
    "intelligence": '(espionage OR spy OR "intelligence agency" OR covert OR surveillance)',
    "maritime": '(naval blockade OR piracy OR "strait of hormuz" OR "south china sea" OR warship)',
}
IN_BULK_FILE = {  # a pattern for words of the title, and GDELT's themes
    "military": ("(military|naval) exercise|troop deployment|air ?strike", {"MILITARY"}),
    "cyber": ("cyber[ -]?attack|ransomware|hacking|data breach(es)?|(?-i:APT)", {"CYBER_ATTACK"}),
    "nuclear": ("nuclear|uranium enrichment|IAEA|plutonium", {"WMD"}),
    "sanctions": ("sanctions|embargo(es)?|trade war|tariff|economic pressure", {"SANCTIONS"}),
    "intelligence": ("espionage|spy|intelligence agency|covert|surveillance", {"SURVEILLANCE"}),
    "maritime": (
        "naval blockade|piracy|strait of hormuz|south china sea|warship",
        {"MARITIME_INCIDENT", "MARITIME_PIRACY"},
    ),
}
TIMELINES = {"tone": "TimelineTone", "vol": "TimelineVol"}
MOST_ARTICLES = 10
API_TIME_SHARE = 0.5  # for a topic's articles; the rest is left for the bulk file

_BACKSLASH = re.compile(rb"""(?P<valid>\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))|\\(?P<quote>')?""")


async def ask(run: "Run", topic: str, time_share: float = 1, **params: str | int) -> dict[str, Any]:
    query = {"query": f"{TOPICS[topic]} sourcelang:eng", "format": "json"}
    response = await run.http.get(
        API, params=query | params, time_share=time_share, max_429s=MAX_429S
    )
    content = with_valid_escapes(response.content)
    answer = type(response)(response.status_code, content=content).json()
    if not isinstance(answer, dict):
        raise FetchError(f"GDELT sent no JSON object: {answer!s:.9999}")
    return answer


def with_valid_escapes(content: bytes) -> bytes:
    """Return GDELT's JSON with escaped apostrophes made plain, and stray backslashes escaped."""
    return _BACKSLASH.sub(lambda found: found["valid"] or found["quote"] or b"\\\\", content)


async def fetch_topic(topic: str, run: "Run") -> dict[str, Any]:
    try:
        return await from_api(topic, run)
    except FetchError as api_error:
        try:
            articles = await from_bulk_file(topic, run)
        except FetchError as bulk_error:
            api_error.args = (f"{api_error}; from the bulk file: {bulk_error}",)
            raise api_error from None
        run.log.warning("its articles come from the bulk file: %s", api_error)
        return {"articles": articles, "route": "gkg"}


async def from_bulk_file(topic: str, run: "Run") -> list[dict[str, Any]]:
    """Return the best matches, newest first: by title, then by mentions of the topic's themes."""
    words, themes = IN_BULK_FILE[topic]
    in_title = re.compile(rf"\b(?:{words})s?\b", re.IGNORECASE)
    entries = await newest_entries(run)
    matches = {}
    for entry in entries:
        mentions = sum(theme in themes for theme in entry.themes)
        score = bool(in_title.search(entry.article["title"])), mentions
        if any(score):
            matches[entry.article["url"]] = score, entry.article
    if not matches:
        raise FetchError("no article matches")
    if (read_date(max(entry.seen for entry in entries)) or 0) < await newest_served(topic, run):
        raise FetchError("it is older than the articles that we have")
    best = sorted(matches.values(), key=lambda match: match[0], reverse=True)[:MOST_ARTICLES]
    return sorted((found for _, found in best), key=lambda found: found["date"], reverse=True)


async def newest_served(topic: str, run: "Run") -> int:
    """Return the date of the topic's newest stored article, in epoch ms; 0 if it has none."""
    served = {one["id"]: one.get("articles") for one in await stored(run, "topics")}
    return max((read_date(one.get("date")) or 0 for one in served.get(topic) or []), default=0)


async def from_api(topic: str, run: "Run") -> dict[str, Any]:
    answer = await ask(
        run,
        topic,
        API_TIME_SHARE,
        mode="artlist",
        maxrecords=MOST_ARTICLES,
        sort="DateDesc",
        timespan="24h",
    )
    rows = [row for row in answer.get("articles") or [] if link(row.get("url"))]
    if not rows:
        raise FetchError("GDELT found no articles")
    rows.sort(key=lambda row: str(row.get("seendate") or ""), reverse=True)
    found: dict[str, Any] = {
        "articles": [article(row) for row in rows[:MOST_ARTICLES]],
        "route": "api",
    }
    for name, mode in TIMELINES.items():
        try:
            series = (await ask(run, topic, mode=mode, timespan="14d")).get("timeline") or [{}]
            found[name] = series[0].get("data") or []
        except FetchError as error:
            run.log.warning("its %s timeline stays as it was: %s", name, error)
    return found


def article(row: dict[str, Any]) -> dict[str, Any]:
    return {
        "title": row.get("title") or "",
        "url": row["url"],
        "source": row.get("domain") or "",
        "date": row.get("seendate") or "",
        "image": link(row.get("socialimage")),
        "language": row.get("language") or "",
        "tone": row.get("tone") or 0,
    }


def combine(parts: Mapping[str, Part]) -> dict[str, Any]:
    """Always six topics. One that has never answered has no articles and no `fetchedAt`."""
    topics: dict[str, dict[str, Any]] = {
        name: {"id": name, "articles": [], "fetchedAt": None} for name in TOPICS
    }
    for name, part in parts.items():
        topics[name] |= part.data | {"fetchedAt": iso(part.fetched_at)}
    fetched_at = max(part.fetched_at for part in parts.values())
    return {"topics": list(topics.values()), "fetchedAt": iso(fetched_at)}


def adopt(stored: dict[str, Any]) -> dict[str, Part]:
    """Each topic that another writer left, under its own time and never that of the whole."""
    parts = {}
    for topic in stored.get("topics", []):
        if articles := topic.get("articles"):
            seen = max(read_date(article.get("date")) or 0 for article in articles)
            fetched_at = from_ms(read_date(topic.get("fetchedAt")) or seen)
            kept = {field: topic[field] for field in ("articles", "route") if field in topic}
            parts[topic["id"]] = Part(kept, fetched_at)
    return parts


def timelines(data: dict[str, Any]) -> dict[str, Any]:
    return {
        f"gdelt:intel:{name}:{topic['id']}": {"data": topic[name], "fetchedAt": topic["fetchedAt"]}
        for topic in data["topics"]
        for name in TIMELINES
        if topic.get(name)
    }


def without_timelines(data: dict[str, Any]) -> dict[str, Any]:
    topics = [{k: v for k, v in topic.items() if k not in TIMELINES} for topic in data["topics"]]
    return data | {"topics": topics}


seed = Seed(
    "gdeltIntel",
    parts={topic: partial(fetch_topic, topic) for topic in TOPICS},
    combine=combine,
    adopt=adopt,
    key="intelligence:gdelt-intel:v1",
    ignore=["fetchedAt", "topics[*].fetchedAt"],
    every="4h",
    request_interval="5500ms",  # GDELT asks for five seconds
    max_stale="720m",
    max_content_age="1d",
    max_part_age="2d",
    count=lambda data: len(data["topics"]),
    validate=lambda data: sum(bool(topic["articles"]) for topic in data["topics"]) >= 3,
    content_dates=lambda data: {
        topic["id"]: [article.get("date") for article in topic["articles"]]
        for topic in data["topics"]
    },
    extra_keys=timelines,
    transform=without_timelines,
)
