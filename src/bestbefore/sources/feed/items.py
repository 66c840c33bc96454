"""A feed's items: as they are found, as they are stored, and how they are known again."""

import html
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import TypedDict

from msgspec import Struct

from bestbefore.data.date_column import WHOLE, Dated
from bestbefore.dates.parser import DateParser
from bestbefore.errors import FetchError
from bestbefore.runtime.payload import digest

_MARKUP = re.compile(r"<(?:(script|style)\b.*?(?:</\1>|\Z)|/?[a-z!][^<>]*>)", re.DOTALL | re.I)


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
