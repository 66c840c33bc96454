"""What kind of thing some bytes are."""

import re
import zlib
from contextlib import suppress
from html.parser import HTMLParser

from bestbefore.core.documents import glimpse, is_html
from bestbefore.core.download import Download
from bestbefore.core.payload import MIB
from bestbefore.errors import FetchError
from bestbefore.sources.markup import GZIP_MARK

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
