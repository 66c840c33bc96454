"""A news feed as one part of a seed."""

from typing import TYPE_CHECKING, Any

from bestbefore import read_date, read_feed
from bestbefore.catalog._values import link, ms

if TYPE_CHECKING:
    from bestbefore import Run

_HOUR_MS = 3_600_000


async def headlines(url: str, run: "Run") -> list[dict[str, Any]]:
    response = await run.http.get(url)
    items = read_feed(response.content, response.headers.get("content-type", ""))
    return [headline(dict(item), run) for item in items if item["title"]]


def headline(item: dict[str, Any], run: "Run") -> dict[str, Any]:
    """Return an item with `publishedAt`: epoch ms, or None if undated or in the future."""
    at, now = read_date(item["date"]), ms(run.now)
    if at and at > now + _HOUR_MS:
        at = now if at < now + 24 * _HOUR_MS and ":" not in item["date"] else None  # a bare "today"
    return item | {"link": link(item["link"]), "summary": item["summary"][:300], "publishedAt": at}


def newest_first(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    dated = [item for item in items if item["publishedAt"]]
    return sorted(dated, key=lambda item: -item["publishedAt"])
