"""`feed`: RSS 0.9 to 2.0, Atom 0.3 and 1.0, and JSON Feed."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from io import BytesIO
from typing import Any, TypedDict

from bestbefore.core.documents import is_html, not_a, parse_json
from bestbefore.core.download import Download
from bestbefore.core.text import as_text, codec_named, declared_encoding, fits
from bestbefore.dates.column import Dated, digest
from bestbefore.errors import FetchError
from bestbefore.sources.source import FileSource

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
    return _items(as_text(content, _feed_encoding(content, encoding)))


def _feed_encoding(content: bytes, outer: str | None) -> str | None:
    """Return `outer`, from the mark or the header; the XML declaration's if that cannot be it."""
    if outer and fits(content, outer):
        return outer
    declaration = _XML_ENCODING.match(content)
    inner = codec_named(declaration[1].decode()) if declaration else None
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    return inner if inner and not inner.startswith(("utf-16", "utf-32")) else outer


def _items(text: str) -> list[FeedItem]:
    text = _DECLARATION.sub("", text.replace("\ufeff", ""))
    return _json_items(text) if text.startswith(("{", "[")) else _xml_items(text)


def feed_dates(items: Sequence[FeedItem]) -> list[Dated]:
    """Return the items' dates, for `content_dates`. An old item under a new date is no fresher."""
    identities = [_identity(item) for item in items]
    copies = Counter(identities)
    return [
        Dated(
            item["date"],
            item=identity if copies[identity] == 1 and _is_identifiable(item) else None,
        )
        for item, identity in zip(items, identities, strict=True)
    ]


def _identity(item: FeedItem) -> str:
    """Return a digest by which to know an item again.

    The title counts even beside an id, since some feeds give every new item the same id.
    """
    return digest(repr((item["title"], item["id"] or (item["link"], item["summary"]))))


def _is_identifiable(item: FeedItem) -> bool:
    return bool(item["id"] or item["link"] or item["title"] or item["summary"])


def _xml_items(text: str) -> list[FeedItem]:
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
    return [_xml_item(dict(entry.items())) for entry in feed.entries]


def _xml_item(entry: dict[str, Any]) -> FeedItem:
    date = next((entry[field] for field in _DATE_FIELDS if entry.get(field)), None)
    return _item(entry.get("id"), entry.get("title"), entry.get("link"), entry.get("summary"), date)


def _json_items(text: str) -> list[FeedItem]:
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
            item.get("date_published") or item.get("date_modified"),
        )
        for item in items
    ]


def _item(id: object, title: object, link: object, summary: object, date: object) -> FeedItem:
    link = str(link or "").strip()
    return FeedItem(
        id=str(id or ""),
        title=_plain_text(title),
        link=link if link.lower().startswith(("http://", "https://", "/")) else "",
        summary=_plain_text(summary),
        date=" ".join(str(date).split()) if date else None,
    )


def _plain_text(markup: object) -> str:
    return " ".join(html.unescape(_MARKUP.sub(" ", str(markup or ""))).split())


class FeedSource(FileSource):
    kind = "feed"
    dates_are_optional = True

    def read(self, found: Download, now: int, deadline: float) -> list[FeedItem]:
        found.encoding = self.encoding or _feed_encoding(found.file.read(), found.encoding)
        return _items(found.text())

    def count(self, public: list[FeedItem]) -> int:
        return len(public)

    def dates(self, data: list[FeedItem]) -> Iterable[Dated]:
        return feed_dates(data)
