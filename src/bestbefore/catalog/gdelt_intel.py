"""Six topics from GDELT's DOC API, each with its latest articles and two timelines.

A topic that the API fails takes its articles from the newest bulk file instead.
"""

import asyncio
import html
import re
import zipfile
import zlib
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import partial
from hashlib import md5
from io import BytesIO, TextIOWrapper
from typing import TYPE_CHECKING, Any, NamedTuple

from bestbefore import FetchError, Part, Seed, read_date
from bestbefore.catalog._answers import MAX_429S, from_ms, iso, link, number, stored

if TYPE_CHECKING:
    from bestbefore import Run

FOLDER = "http://data.gdeltproject.org/gdeltv2"
MOST_UNPACKED_BYTES = 512 * 2**20  # several times a busy quarter of an hour

# Size, MD5 and URL. Of the URL we take only the file's name.
_LISTED = re.compile(r"^\d+ ([0-9a-f]{32}) \S*/([0-9]{14}\.gkg\.csv\.zip)\s*$", re.MULTILINE)
_TITLE = re.compile(r"<PAGE_TITLE>([^<]*)</PAGE_TITLE>")
_PUBLISHED = re.compile(r"<PAGE_PRECISEPUBTIMESTAMP>([0-9]{14})<")
_COLUMNS = 27
_DATE, _SOURCE, _URL, _THEMES, _TONE, _IMAGE, _EXTRAS = 1, 3, 4, 8, 15, 18, 26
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


class Entry(NamedTuple):
    article: dict[str, Any]  # in the form that is published
    themes: list[str]  # one for each mention
    seen: str  # when GDELT saw it, as the API's `seendate`


async def newest_entries(run: "Run") -> list[Entry]:
    """Return the newest file's articles. All the parts of a run share one download."""
    async with run.shared.setdefault("gkg lock", asyncio.Lock()):
        if "gkg" not in run.shared:
            try:
                run.shared["gkg"] = await _download(run)
            except FetchError as error:
                run.shared["gkg"] = error
    outcome: list[Entry] | FetchError = run.shared["gkg"]
    if isinstance(outcome, FetchError):
        raise outcome
    return outcome


async def _download(run: "Run") -> list[Entry]:
    listed = _LISTED.search((await run.http.get(f"{FOLDER}/lastupdate.txt")).text)
    if listed is None:
        raise FetchError("lastupdate.txt names no GKG file")
    checksum, name = listed.groups()
    try:
        packed = (await run.http.get(f"{FOLDER}/{name}")).content
    except FetchError as error:
        if error.status != 404:
            raise
        # It is named before it is there. The one before has only the zip's own checksum.
        earlier = datetime.strptime(name[:14], "%Y%m%d%H%M%S") - timedelta(minutes=15)
        checksum, name = None, f"{earlier:%Y%m%d%H%M%S}{name[14:]}"
        packed = (await run.http.get(f"{FOLDER}/{name}")).content
    if checksum and md5(packed, usedforsecurity=False).hexdigest() != checksum:
        raise FetchError(f"{name} does not have the checksum that lastupdate.txt gives")
    try:
        return await asyncio.to_thread(_entries, packed, name)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError) as error:
        raise FetchError(f"{name} cannot be unpacked: {error}") from error


def _entries(packed: bytes, name: str) -> list[Entry]:
    with zipfile.ZipFile(BytesIO(packed)) as archive:
        member = archive.getinfo(name.removesuffix(".zip"))
        if member.file_size > MOST_UNPACKED_BYTES:
            raise FetchError(f"{name} unpacks to more than {MOST_UNPACKED_BYTES:,} bytes")
        with TextIOWrapper(archive.open(member), "utf-8", "replace", newline="\n") as lines:
            entries = [entry for line in lines if (entry := _entry(line.split("\t")))]
    if not entries:
        raise FetchError(f"{name} has no row of {_COLUMNS} columns with a date, a URL and a title")
    return entries


def _entry(row: list[str]) -> Entry | None:
    """Return a row's article, or None unless it is a dated web page with a title."""
    if len(row) != _COLUMNS or not re.fullmatch("[0-9]{14}", row[_DATE]):
        return None
    title, published = _TITLE.search(row[_EXTRAS]), _PUBLISHED.search(row[_EXTRAS])
    if not (title and link(row[_URL])):
        return None
    article = {
        "title": html.unescape(title[1]).strip(),
        "url": row[_URL],
        "source": row[_SOURCE],
        "date": _as_seendate(min(published[1], row[_DATE]) if published else row[_DATE]),
        "image": link(row[_IMAGE]),
        "language": "English",  # translated articles are in other files
        "tone": number(row[_TONE].partition(",")[0]) or 0,
    }
    themes = [mention.partition(",")[0] for mention in row[_THEMES].split(";")]
    return Entry(article, themes, _as_seendate(row[_DATE]))


def _as_seendate(digits: str) -> str:
    return f"{digits[:8]}T{digits[8:]}Z"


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
