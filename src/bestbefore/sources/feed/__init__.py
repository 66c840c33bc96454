"""`feed`: RSS 0.9 to 2.0, Atom 0.3 and 1.0, and JSON Feed."""

import re
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import Any

from bestbefore.dates.column import Dated
from bestbefore.dates.parser import DateParser
from bestbefore.errors import FetchError
from bestbefore.fetch.answer import Download
from bestbefore.fetch.formats import is_html, not_a, parse_json
from bestbefore.model.declaration import Declaration
from bestbefore.runtime.encoding import as_text, declared_encoding, fits
from bestbefore.runtime.logs import log
from bestbefore.sources.feed.items import FeedItem, RawItem, feed_dates, item_of
from bestbefore.sources.feed.ordinary import UnusualFeed
from bestbefore.sources.source import FileSource, date_parser
from bestbefore.sources.xml import own_encoding

__all__ = ["FeedSource", "feed_dates", "read_feed"]

_DECLARATION = re.compile(r"\A(?:\s*<\?xml\s[^>]*>)*\s*")
_COMMENT_OR_ROOT = re.compile(
    r"<!--.*?(?:-->|\Z)|<((?:\w+:)?(?:rss|feed|rdf))(?:\s[^<>]*)?>", re.DOTALL | re.IGNORECASE
)
_NESTED_ENTITY = re.compile(r"<!ENTITY[^<>]*&\w+;")
_DATE_FIELDS = ("published", "dc_date.issued", "updated", "created")
_ROOT_WITHIN_CHARACTERS = 100_000  # room for a long DTD or licence


def read_feed(content: bytes, content_type: str = "") -> list[FeedItem]:
    """Return a feed's items. Raises FetchError for an HTML page, an error or a truncated body."""
    encoding = declared_encoding(content, content_type)
    return _items(as_text(content, _feed_encoding(content, encoding)), DateParser())


def _feed_encoding(content: bytes, outer: str | None) -> str | None:
    """Return `outer`, from the mark or the header, if it fits; or else the XML declaration's."""
    if outer and fits(content, outer):
        return outer
    inner = own_encoding(content)
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    return inner if inner and not inner.startswith(("utf-16", "utf-32")) else outer


def _items(text: str, parser: DateParser) -> list[FeedItem]:
    text = _DECLARATION.sub("", text.replace("\ufeff", ""), count=1)
    entries = _json_entries(text) if text.startswith(("{", "[")) else _xml_entries(text)
    return [item_of(entry, parser) for entry in entries]


def _xml_entries(text: str) -> list[RawItem]:
    from bestbefore.sources.feed.ordinary import ordinary_entries

    body = _root_element(text)
    try:
        return ordinary_entries(body)
    except UnusualFeed as reason:
        log.debug("the feed is left to feedparser, because %s", reason)
    return _feedparser_entries(body)


def _root_element(text: str) -> str:
    """Return the feed's root. The DTD is left behind, so none of its entities can be expanded."""
    tags = _COMMENT_OR_ROOT.finditer(text, 0, _ROOT_WITHIN_CHARACTERS)
    root = next((tag for tag in tags if tag[1]), None)
    if root is None or is_html(text):
        raise not_a("a feed", text)
    last_closing = re.compile(rf".*</{root[1]}\s*>", re.DOTALL).match(text, root.end())
    if not last_closing and not root[0].endswith("/>"):
        raise FetchError(f"the feed is truncated: it ends without </{root[1]}>")
    if _NESTED_ENTITY.search(text, 0, root.start()):
        raise FetchError("the feed's DTD defines entities by other entities, which is refused")
    return text[root.start() : last_closing.end()] if last_closing else root[0]


def _feedparser_entries(body: str) -> list[RawItem]:
    import feedparser

    try:
        feed = feedparser.parse(
            BytesIO(body.encode()), sanitize_html=False, resolve_relative_uris=False
        )
    except Exception as error:
        raise FetchError(f"the feed is malformed: {error!r}") from error
    # As plain dicts: asked for a missing field, feedparser's own may return another one.
    return [_feedparser_entry(dict(entry.items())) for entry in feed.entries]


def _feedparser_entry(fields: dict[str, Any]) -> RawItem:
    detail = fields.get("title_detail")  # or the text of an element with that name
    return RawItem(
        id=fields.get("id"),
        title=fields.get("title"),
        title_is_plain=isinstance(detail, dict) and detail.get("type") == "text/plain",
        link=fields.get("link"),
        summary=fields.get("summary"),
        dates=[fields.get(name) for name in _DATE_FIELDS],
    )


def _json_entries(text: str) -> list[RawItem]:
    feed = parse_json(text)
    items = feed.get("items") if isinstance(feed, dict) else None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise not_a("a feed", text)
    return [
        RawItem(
            id=item.get("id"),
            title=item.get("title"),
            title_is_plain=True,
            link=item.get("url") or item.get("external_url"),
            summary=item.get("summary") or item.get("content_text") or item.get("content_html"),
            dates=[item.get("date_published"), item.get("date_modified")],
        )
        for item in items
    ]


class FeedSource(FileSource):
    kind = "feed"
    dates_are_optional = True

    def __init__(self, declared: Declaration, folder: Path) -> None:
        super().__init__(declared, folder)
        self._parser = date_parser(declared)

    def read(self, found: Download, now: int, deadline: float) -> list[FeedItem]:
        found.encoding = self.encoding or _feed_encoding(found.file.read(), found.encoding)
        return _items(found.text(), self._parser)

    def count(self, public: list[FeedItem]) -> int:
        return len(public)

    def dates(self, data: list[FeedItem]) -> Iterable[Dated]:
        return feed_dates(data)
