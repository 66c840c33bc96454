"""Six topics from GDELT's DOC API, each with its latest articles and two timelines."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from bestbefore import FetchError, Part, Seed, read_date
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
TIMELINES = {"tone": "TimelineTone", "vol": "TimelineVol"}
MOST_ARTICLES = 10


async def ask(run: "Run", topic: str, **params: str | int) -> dict[str, Any]:
    query = {"query": f"{TOPICS[topic]} sourcelang:eng", "format": "json"}
    answer = (await run.http.get(API, params=query | params)).json()
    if not isinstance(answer, dict):
        raise FetchError(f"GDELT sent no JSON object: {answer!s:.9999}")
    return answer


async def fetch_topic(topic: str, run: "Run") -> dict[str, Any]:
    answer = await ask(
        run, topic, mode="artlist", maxrecords=MOST_ARTICLES, sort="date", timespan="24h"
    )
    rows = [row for row in answer.get("articles") or [] if link(row.get("url"))]
    if not rows:
        raise FetchError("GDELT found no articles")
    rows.sort(key=lambda row: str(row.get("seendate") or ""), reverse=True)
    found = {"articles": [article(row) for row in rows[:MOST_ARTICLES]]}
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
            parts[topic["id"]] = Part({"articles": articles}, fetched_at)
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
