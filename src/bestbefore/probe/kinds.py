"""What kind of thing some bytes are."""

import re
from html.parser import HTMLParser

from bestbefore.core.documents import is_html
from bestbefore.core.download import Download
from bestbefore.core.payload import MIB
from bestbefore.errors import FetchError

_FEED_TYPES = ("application/rss+xml", "application/atom+xml", "application/feed+json")


def kind_of(found: Download) -> str:
    """Return "feed", "json", "table", or "page" for HTML, which may link to a feed."""
    start = _start(found)
    if start.startswith("SQLite format 3"):
        raise FetchError('it is a database; give sqlite:///PATH and --query "select …"')
    if is_html(start):
        return "page"
    if re.match(r"\s*(```json|(//.*\s*)?\{|\[\s*[\[\]{\"\d-])", start):
        is_feed = re.search(r'"version"\s*:\s*"https?:\\?/\\?/jsonfeed', start)
        return "feed" if is_feed else "json"
    return "feed" if re.match(r"\s*<|[^<]{0,2000}<(\?xml|rss|feed)\b", start) else "table"


def feed_link(found: Download) -> str:
    """Return a page's link to its feed, preferring one that is not for comments."""
    links: list[str] = []

    class Links(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            given = {name: (value or "").strip() for name, value in attrs}
            if given.get("type", "").lower() in _FEED_TYPES and given.get("href"):
                links.append(given["href"])

    Links().feed(_start(found).replace("<![", "<!"))
    if not links:
        raise FetchError("it is a web page that links to no feed; give the URL of its data")
    return min(links, key=lambda link: "comment" in link)


def _start(found: Download) -> str:
    """Return the first MiB as text. Only ASCII matters here, so UTF-16's zeros are dropped."""
    start = found.file.read(MIB).replace(b"\0", b"")
    found.file.seek(0)
    return start.lstrip(b"\xef\xbb\xbf\xff\xfe").decode(errors="replace")
