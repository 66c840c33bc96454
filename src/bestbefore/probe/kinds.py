"""Which kind of source an address or its answer is."""

import os
import re
import zlib
from contextlib import suppress
from datetime import date, timedelta
from html.parser import HTMLParser
from urllib.parse import urlsplit

from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import Download
from bestbefore.fetch.download import is_url
from bestbefore.fetch.formats import glimpse, is_html, parse_json
from bestbefore.runtime.payload import MIB
from bestbefore.sources.markup import GZIP_MARK
from bestbefore.sources.portal.listings import page_of

_FEED_TYPES = ("application/rss+xml", "application/atom+xml", "application/feed+json")
_OTHER_FORMATS = {
    "a vCard file": r"\s*BEGIN:VCARD",
    "a PDF file": r"\s*%PDF-",
    "an RTF document": r"\{\\rtf",
    "an SVG image": r"\s*(<[?!][^>]*>\s*){0,9}<svg\b",
}
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_STARTS_OF_A_FRAGMENT = ("p", "ul", "ol", "table", "main", "section", "article", "h2", "link")
_SAMPLED_LINES = 500
_WORDS_OF_A_SENTENCE = 6
# A tab, a bar, a run of spaces, a mark without a space after it, or a leading figure or quote.
_SIGN_OF_CELLS = re.compile(r'[\t|]|\S   |[,;](?!\s|$|\d{3}\b)|^[\d"]')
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
    start = _start(found)
    if start.startswith("PAR1"):
        return "table"
    if start.startswith("SQLite format 3"):
        raise FetchError('it is a database; give sqlite:///PATH and --query "select …"')
    if re.match(r"\s*BEGIN:VCALENDAR", start):
        raise FetchError(
            "it is an iCalendar (ICS) file, which says when data is due; add the data's own source,"
            ' and give that seed due = { ics = "URL", match = "…" }'
        )
    for name, pattern in _OTHER_FORMATS.items():
        if re.match(pattern, start):
            raise _refusal(name)
    if is_html(start):
        return "page"
    if re.match(r"\s*(```json|(//.*\s*)?\{|\[\s*[\[\]{\"\d-])", start):
        is_feed = re.search(r'"version"\s*:\s*"https?:\\?/\\?/jsonfeed', start)
        return "feed" if is_feed else "json"
    if re.match(r"\s*<|[^<]{0,2000}<(\?xml|rss|feed)\b", start):
        return _kind_of_markup(start, found.content_type)
    if _is_prose(start):
        raise FetchError(f"it is prose, and no table, feed or JSON{glimpse(start)}")
    return "table"


def _kind_of_markup(start: str, content_type: str) -> str:
    """Return "feed", "page" or "xml", by the first element. A feed may follow a server's notice."""
    first = re.search(r"<(?:[\w.-]+:)?([^\W\d][\w.-]*)", _COMMENT.sub("", start))
    root = first[1].lower() if first else "feed"
    if root in ("rss", "feed", "rdf", "channel") or re.search(r"<rss\b|<feed\s+xmlns", start):
        return "feed"
    is_served_as_page = "text/html" in content_type and root in _STARTS_OF_A_FRAGMENT
    return "page" if root == "html" or is_served_as_page else "xml"


def _refusal(name: str) -> FetchError:
    return FetchError(
        f"it is {name}, which bestbefore does not read; give a feed, JSON, XML or a table,"
        " or a command that prints JSON (--kind command)"
    )


def _is_prose(text: str) -> bool:
    """Return whether most lines are sentences, and hardly any is divided into cells."""
    lines = [line.strip() for line in text.splitlines()[:_SAMPLED_LINES] if line.strip()]
    for mark in ",;":
        counts = {line.count(mark) for line in lines}
        if len(lines) > 1 and len(counts) == 1 and counts != {0} and lines[0][-1] not in ".!?":
            return False  # cells with a space after each mark
    undivided = [line for line in lines if not _SIGN_OF_CELLS.search(line)]
    sentences = [
        line for line in undivided if sum(map(str.isalpha, line.split())) >= _WORDS_OF_A_SENTENCE
    ]
    return len(undivided) >= 0.9 * len(lines) and len(sentences) > len(lines) / 2


def feed_link(found: Download) -> str:
    """Return a page's link to its feed, preferring one that is not for comments; empty if none."""
    links: list[str] = []

    class Links(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            given = {name: (value or "").strip() for name, value in attrs}
            if given.get("type", "").lower() in _FEED_TYPES and given.get("href"):
                links.append(given["href"])

    Links().feed(_start(found).replace("<![", "<!"))
    return min(links, key=lambda link: "comment" in link, default="")


def _start(found: Download) -> str:
    """Return the first MiB as text. Only ASCII matters here, so UTF-16's zeros are dropped."""
    start = found.file.read(MIB)
    if start.startswith(GZIP_MARK):
        with suppress(zlib.error):  # the reader of tables says what is wrong with it
            unpacked = zlib.decompressobj(wbits=31).decompress(start, MIB)
            if re.match(rb"\W{0,99}?<[?!A-Za-z]", unpacked):
                start = unpacked
    start = start.replace(b"\0", b"")
    found.file.seek(0)
    return start.lstrip(b"\xef\xbb\xbf\xff\xfe").decode(errors="replace")


def may_be_meant(given: dict[str, object]) -> bool:
    """Return whether a portal takes all of these settings."""
    return given.keys() <= _SETTINGS


def is_site(place: str) -> bool:
    """Return whether it is the address of a whole site, or of a portal's list of data sets."""
    if not is_url(place):
        return False
    url = urlsplit(place)
    return url.path.strip("/") in ("", "dataset", "browse") and not url.query


def is_listing(found: Download) -> bool:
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
    content = found.file.read()
    found.file.seek(0)
    return bool(mark.search(content))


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
