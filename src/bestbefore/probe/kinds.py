"""Which kind of source an address or its answer is."""

import os
import re
import zlib
from contextlib import suppress
from datetime import date, timedelta
from html.parser import HTMLParser
from urllib.parse import urlsplit

from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch import formats
from bestbefore.fetch.answer import Download
from bestbefore.fetch.download import is_url
from bestbefore.fetch.formats import glimpse, parse_json
from bestbefore.runtime.encoding import as_text
from bestbefore.runtime.payload import MIB
from bestbefore.sources.portal.listings import page_of

_KINDS = {formats.FEED: "feed", formats.JSON: "json", formats.XML: "xml", formats.HTML: "page"}
_KINDS |= dict.fromkeys((formats.TABLE, formats.PARQUET, formats.ZIP, formats.XLS), "table")
_KINDS |= {formats.GZIP: "table"}  # whose reader says what is wrong with it
_WAYS_OUT = {
    formats.SQLITE: 'give sqlite:///PATH and --query "select …"',
    formats.CALENDAR: "an ICS file says when data is due, so add the data's own source, and give"
    ' that seed due = { ics = "URL", match = "…" }',
}
_FEED_TYPES = ("application/rss+xml", "application/atom+xml", "application/feed+json")
_SETTINGS = {"filter", "headers", "oauth", "encoding", "timeout", "timezone", "calendar"}
_LISTING_MARK = re.compile(rb'"(resultSetSize|search_facets|success|dataset|dcat:dataset)"')
_SOFTWARE_MARK = re.compile(rb'content="ckan\b|\bsocrata\b', re.IGNORECASE)
_FIELDS = {
    "CKAN": {"metadata_modified", "resources"},
    "Socrata": {"resource"},
    "DCAT": {"identifier", "dct:identifier"},
}
_FORMATS = ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%Y_%m_%d", "%Y.%m.%d", "%d-%m-%Y", "%m-%d-%Y")
LOOK_BACK_DAYS = 3  # from a Monday morning to Friday's file
_HOST_FIRST = re.compile(r"www\.|[\w-]+(\.[\w-]+)+(:\d+)?/")


def kind_of(found: Download) -> str:
    """Return "feed", "json", "xml", "table", or "page" for HTML, which may link to a feed."""
    name = formats.format_of(start := _start(found), as_text(start), found.content_type)
    name = formats.HTML if name == formats.XML and holds_a_page(found) else name
    if name not in _KINDS:
        usual = "give a feed, JSON, XML or a table, or a command that prints JSON (--kind command)"
        problem = f"it is {name}, not a table, feed, JSON or XML; {_WAYS_OUT.get(name, usual)}"
        raise FetchError(problem + (glimpse(as_text(start)) if name == "prose" else ""))
    return _KINDS[name]


def holds_a_page(found: Download) -> bool:
    return formats.is_page(as_text(_start(found)))


def feed_link(found: Download) -> str:
    """Return a page's link to its feed, preferring one that is not for comments; empty if none."""
    links: list[str] = []

    class Links(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            given = {name: (value or "").strip() for name, value in attrs}
            if given.get("type", "").lower() in _FEED_TYPES and given.get("href"):
                links.append(given["href"])

    Links().feed(as_text(_start(found)).replace("<![", "<!"))
    return min(links, key=lambda link: "comment" in link, default="")


def _start(found: Download) -> bytes:
    """Return the first MiB; of gzipped markup, unpacked."""
    start = found.start(MIB)
    if formats.container_of(found.file) == formats.GZIP:
        with suppress(zlib.error):
            unpacked = zlib.decompressobj(wbits=31).decompress(start, MIB)
            return unpacked if re.match(rb"\W{0,99}?<\0?[?!A-Za-z]", unpacked) else start
    return start


def may_be_meant(given: dict[str, object]) -> bool:
    """Return whether a portal takes all of these settings."""
    return given.keys() <= _SETTINGS


def is_site(place: str) -> bool:
    """Return whether it is the address of a whole site, or of a portal's list of data sets."""
    if not is_url(place):
        return False
    url = urlsplit(place)
    return url.path.strip("/") in ("", "dataset", "browse") and not url.query


def is_portal_listing(found: Download) -> bool:
    """Return whether JSON is a catalog's listing of data sets."""
    if not _holds(found, _LISTING_MARK):
        return False
    try:
        page = page_of(parse_json(found.text()))
    except FetchError:  # the reader of JSON says what is wrong with it
        return False
    finally:
        found.file.seek(0)
    first = page.entries[0] if page and page.entries else None
    return bool(page and isinstance(first, dict) and first.keys() & _FIELDS[page.software])


def may_be_home_page(found: Download, place: str) -> bool:
    """Return whether a page is a site's first, and names a portal's software or has no feed."""
    return is_site(place) and (_holds(found, _SOFTWARE_MARK) or not feed_link(found))


def _holds(found: Download, mark: re.Pattern[bytes]) -> bool:
    return bool(mark.search(found.start(-1)))


def check_address(place: str) -> None:
    """Raise ConfigError for a URL that has no scheme, or one that no download can have."""
    if scheme := re.match(r"(?!https?:)[a-z][\w+]*://", place, re.IGNORECASE):
        raise ConfigError(f"{scheme[0]} is not read; give an http(s) URL or a plain path")
    if _HOST_FIRST.match(place) and not os.path.exists(place.partition("/")[0]):
        raise ConfigError("there is no such file; if it is a URL, start it with https://")


def with_today(url: str, today: date) -> str:
    """Return a URL in which today's date, or else yesterday's, is `{today:…}`.

    Yesterday's becomes today's in a path, where a 404 leads back to it. In a query it stays
    yesterday's, since an API may answer for a day that has no data yet.
    """
    path, mark, query = url.partition("?")
    yesterday = today - timedelta(days=1)
    dated_path = _replaced(path, today, "today")
    if dated_path == path:
        dated_path = _replaced(path, yesterday, "today")
    return dated_path + mark + _replaced(_replaced(query, today, "today"), yesterday, "today-1d")


def _replaced(text: str, day: date, name: str) -> str:
    for spelling in _FORMATS:
        written = re.escape(day.strftime(spelling))
        text = re.sub(rf"(?<!\d){written}(?!\d)", f"{{{name}:{spelling}}}", text)
    return text
