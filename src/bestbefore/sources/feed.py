"""`feed`: RSS 0.9 to 2.0, Atom 0.3 and 1.0, and JSON Feed."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, TypedDict

from bestbefore.core.declaration import Declaration
from bestbefore.core.documents import is_html, not_a, parse_json
from bestbefore.core.download import Download
from bestbefore.core.text import as_text, codec_named, declared_encoding, fits
from bestbefore.dates.column import Dated, digest
from bestbefore.dates.parser import DateParser
from bestbefore.errors import FetchError
from bestbefore.sources.source import FileSource, date_parser

_DECLARATION = re.compile(r"\A(?:\s*<\?xml\s[^>]*>)*\s*")
_XML_ENCODING = re.compile(rb"""\s*<\?xml\s[^>]{0,99}encoding\s*=\s*["']([\w.:-]+)""")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_ROOT = re.compile(r"<((?:\w+:)?(?:rss|feed|rdf))(?:\s[^<>]*)?>", re.IGNORECASE)
_NESTED_ENTITY = re.compile(r"<!ENTITY[^<>]*&\w+;")
_MARKUP = re.compile(r"<(script|style)\b.*?(?:</\1>|\Z)|</?[a-z!][^<>]*>", re.DOTALL | re.I)
_DATE_FIELDS = ("published", "dc_date.issued", "updated", "created")


class FeedItem(TypedDict):
    """`title` and `summary` are plain text. `date` is spelled as the publisher spelled it."""

    id: str
    title: str
    link: str
    summary: str
    date: str | None


def read_feed(content: bytes, content_type: str = "") -> list[FeedItem]:
    """Return a feed's items. Raises FetchError for an HTML page, an error or a truncated body."""
    encoding = declared_encoding(content, content_type)
    return _items(as_text(content, _feed_encoding(content, encoding)), DateParser())


def _feed_encoding(content: bytes, outer: str | None) -> str | None:
    """Return `outer`, from the mark or the header; the XML declaration's if that cannot be it."""
    if outer and fits(content, outer):
        return outer
    declaration = _XML_ENCODING.match(content)
    inner = codec_named(declaration[1].decode()) if declaration else None
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    return inner if inner and not inner.startswith(("utf-16", "utf-32")) else outer


def _items(text: str, parser: DateParser) -> list[FeedItem]:
    text = _DECLARATION.sub("", text.replace("\ufeff", ""))
    return _json_items(text, parser) if text.startswith(("{", "[")) else _xml_items(text, parser)


def feed_dates(items: Sequence[FeedItem]) -> list[Dated]:
    """Return the items' dates, for `content_dates`. An old item under a new date is no fresher."""
    identities = [_identities(item) for item in items]
    copies = Counter(identity for own in identities for identity in own)
    return [
        Dated(item["date"], item=tuple(one for one in own if copies[one] == 1) or None)
        for item, own in zip(items, identities, strict=True)
    ]


def _identities(item: FeedItem) -> list[str]:
    """Return digests, by any of which an item is known again: by its id, and by what it says.

    The title counts even beside an id, since some feeds give every new item the same id. The
    summary counts beside the link, since a forecast keeps its title and link from day to day.
    """
    title, link, summary = item["title"], item["link"], item["summary"]
    keys: list[object] = []
    # A stored digest may be of a title that lost whatever looked like markup.
    for heading in (title, _without_markup(title)):
        if item["id"]:
            keys.append((heading, item["id"]))
        if (title and link) or (not item["id"] and (title or link or summary)):
            keys.append((heading, (link, summary)))
    return list(dict.fromkeys(digest(repr(key)) for key in keys))


def _xml_items(text: str, parser: DateParser) -> list[FeedItem]:
    import feedparser

    root = _ROOT.search(_COMMENT.sub(lambda comment: " " * len(comment[0]), text[:100_000]))
    if root is None or is_html(text):
        raise not_a("a feed", text)
    # Starting at the root leaves the DTD behind, so none of its entities can be expanded.
    closings = re.finditer(rf"</{root[1]}\s*>", text)
    end = max((closing.start() for closing in closings), default=-1)
    if end < 0 and not root[0].endswith("/>"):
        raise FetchError(f"the feed is truncated: it ends without </{root[1]}>")
    if _NESTED_ENTITY.search(text, 0, root.start()):
        raise FetchError("the feed's DTD defines entities by other entities, which is refused")
    body = f"{text[root.start() : end]}</{root[1]}>" if end > 0 else root[0]
    try:
        feed = feedparser.parse(
            BytesIO(body.encode()), sanitize_html=False, resolve_relative_uris=False
        )
    except Exception as error:
        raise FetchError(f"the feed is malformed: {error!r}") from error
    # As plain dicts, because feedparser's own answer for a missing field with another.
    return [_xml_item(dict(entry.items()), parser) for entry in feed.entries]


def _xml_item(entry: dict[str, Any], parser: DateParser) -> FeedItem:
    title = entry.get("title")
    if entry.get("title_detail", {}).get("type") != "text/plain":
        title = _without_markup(title)
    return _item(
        entry.get("id"),
        title,
        entry.get("link"),
        entry.get("summary"),
        _first_readable([entry.get(field) for field in _DATE_FIELDS], parser),
    )


def _first_readable(dates: list[Any], parser: DateParser) -> object:
    """Return the first of an item's dates that can be read, or else the first that it has."""
    given = [date for date in dates if date]
    if len(given) > 1:
        return next((date for date in given if parser.read(date) is not None), given[0])
    return given[0] if given else None


def _json_items(text: str, parser: DateParser) -> list[FeedItem]:
    feed = parse_json(text)
    items = feed.get("items") if isinstance(feed, dict) else None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise not_a("a feed", text)
    return [
        _item(
            item.get("id"),
            item.get("title"),
            item.get("url") or item.get("external_url"),
            item.get("summary") or item.get("content_text") or item.get("content_html"),
            _first_readable([item.get("date_published"), item.get("date_modified")], parser),
        )
        for item in items
    ]


def _item(id: object, title: object, link: object, summary: object, date: object) -> FeedItem:
    link = str(link or "").strip()
    return FeedItem(
        id=str(id or ""),
        title=_one_line(title),
        link=link if link.lower().startswith(("http://", "https://", "/")) else "",
        summary=_without_markup(summary),  # publishers put HTML here, whatever type they declare
        date=_one_line(date) or None,
    )


def _one_line(text: object) -> str:
    return " ".join(str(text or "").split())


def _without_markup(markup: object) -> str:
    return _one_line(html.unescape(_MARKUP.sub(" ", str(markup or ""))))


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
