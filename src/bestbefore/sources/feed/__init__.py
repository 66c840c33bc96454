"""`feed`: RSS 0.9 to 2.0, Atom 0.3 and 1.0, and JSON Feed."""

import html
import re
from collections import Counter
from collections.abc import Sequence
from io import BytesIO
from itertools import chain
from typing import Any, ClassVar, TypedDict

from msgspec import Struct

from bestbefore.data.dataset import Dataset, Items
from bestbefore.data.date_column import WHOLE, Dated
from bestbefore.dates.parser import DateParser
from bestbefore.errors import FetchError
from bestbefore.fetch.answer import Download
from bestbefore.fetch.formats import is_html, not_a, parse_json
from bestbefore.runtime.logs import log
from bestbefore.runtime.payload import digest
from bestbefore.sources.source import DOWNLOAD_SETTINGS, Checks, FileSource

_MARKUP = re.compile(r"<(?:(script|style)\b.*?(?:</\1>|\Z)|/?[a-z!][^<>]*>)", re.DOTALL | re.I)
_DECLARATION = re.compile(r"\A(?:\s*<\?xml\s[^>]*>)*\s*")
_COMMENT_OR_ROOT = re.compile(
    r"<!--.*?(?:-->|\Z)|<((?:\w+:)?(?:rss|feed|rdf))(?:\s[^<>]*)?>", re.DOTALL | re.IGNORECASE
)
_NESTED_ENTITY = re.compile(r"<!ENTITY[^<>]*&\w+;")
_DATE_FIELDS = ("published", "dc_date.issued", "updated", "created")
_ROOT_WITHIN_CHARACTERS = 100_000  # room for a long DTD or licence


class FeedItem(TypedDict):
    """`title` and `summary` are plain text. `date` is spelled as the publisher spelled it."""

    id: str
    title: str
    link: str
    summary: str
    date: str | None


class RawItem(Struct):
    """An item as the feed has it. `dates` are in order of preference. What is missing is None."""

    id: object
    title: object
    title_is_plain: bool
    link: object
    summary: object
    dates: list[object]


def item_of(entry: RawItem, parser: DateParser) -> FeedItem:
    """Return an entry as it is stored: in plain text, with one date, and only a web link."""
    link = str(entry.link or "").strip()
    return FeedItem(
        id=str(entry.id or ""),
        title=_one_line(entry.title) if entry.title_is_plain else _without_markup(entry.title),
        link=link if link.lower().startswith(("http://", "https://", "/")) else "",
        summary=_without_markup(entry.summary),  # it is HTML, whatever type is declared
        date=_one_line(_first_readable(entry.dates, parser)) or None,
    )


def feed_dates(items: Sequence[FeedItem]) -> list[Dated]:
    """Return the items' dates, for `content_dates`. An old item under a new date is no fresher."""
    identities = [_identities(item) for item in items]
    copies = Counter(chain.from_iterable(identities))
    if len(copies) < copies.total():  # what several items share tells none of them apart
        identities = [[one for one in own if copies[one] == 1] for own in identities]
    return [
        Dated(item["date"], WHOLE, tuple(own) or None)
        for item, own in zip(items, identities, strict=True)
    ]


def _identities(item: FeedItem) -> list[str]:
    """Return digests, by any of which an item is known again: by its id, and by what it says.

    The title counts even beside an id, since some feeds give every new item the same id. The
    summary counts beside the link, since a forecast keeps its title and link from day to day.
    """
    title, link, summary = item["title"], item["link"], item["summary"]
    digests = []
    # A stored digest may be of a title that lost whatever looked like markup.
    stripped = _without_markup(title)
    headings = [title] if stripped == title else [title, stripped]
    for heading in headings:
        if item["id"]:
            digests.append(digest(repr((heading, item["id"]))))
        if (title and link) or (not item["id"] and (title or link or summary)):
            digests.append(digest(repr((heading, (link, summary)))))
    return digests


def _first_readable(dates: list[object], parser: DateParser) -> object:
    """Return the first of an item's dates that can be read, or else the first that it has."""
    given = [date for date in dates if date]
    if len(given) > 1:
        return next((date for date in given if parser.read(date) is not None), given[0])
    return given[0] if given else None


def _one_line(text: object) -> str:
    return " ".join(str(text or "").split())


def _without_markup(markup: object) -> str:
    try:
        text = html.unescape(_MARKUP.sub(" ", str(markup or "")))
    except ValueError:  # Python's limit on the digits of a number
        raise FetchError("the feed has a character reference that is far too long") from None
    return " ".join(text.split())


def read_feed(content: bytes, content_type: str = "") -> list[FeedItem]:
    """Return a feed's items. Raises FetchError for an HTML page, an error or a truncated body."""
    return _items(Download(BytesIO(content), content_type).text(is_markup=True), DateParser())


def _items(text: str, parser: DateParser) -> list[FeedItem]:
    text = _DECLARATION.sub("", text.replace("\ufeff", ""), count=1)
    entries = _json_entries(text) if text.startswith(("{", "[")) else _xml_entries(text)
    return [item_of(entry, parser) for entry in entries]


def _xml_entries(text: str) -> list[RawItem]:
    from bestbefore.sources.feed.ordinary import UnusualFeed, ordinary_entries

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
        file = BytesIO(body.encode())
        feed = feedparser.parse(file, sanitize_html=False, resolve_relative_uris=False)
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
    settings: ClassVar[Checks] = DOWNLOAD_SETTINGS
    dates_are_optional = True
    row_key = ("id",)

    def read(self, found: Download) -> Dataset:
        items = _items(found.text(is_markup=True), self.seed.date_parser)
        dated = feed_dates(items)
        dates, identities = [one.value for one in dated], [one.item for one in dated]
        return Dataset([Items(items, dates=dates, identities=identities)])
