"""Listings that come as a document: a web server's directory index, or a bucket's pages."""

import re
from collections.abc import Awaitable, Callable
from html.parser import HTMLParser
from urllib.parse import unquote

from bestbefore.errors import FetchError
from bestbefore.fetch.answer import SAMPLE_BYTES, Download
from bestbefore.fetch.formats import is_html, not_a
from bestbefore.fetch.paging import with_query
from bestbefore.runtime.payload import MIB
from bestbefore.sources.files.bucket import is_bucket_xml, read_bucket_xml
from bestbefore.sources.files.listing import ListedFile, Listing

MAX_PAGES = 1000  # a page may hold fewer keys than asked for, or none
_MAX_BYTES = 32 * MIB  # room for the most files that we take, in Apache's wordy table
_SIGN_OF_AN_INDEX = re.compile(
    r"<(?:title|h1|h2)[^<>]{0,99}>\s*+(?:index of|directory listing (?:for|of)|directory:)"
    r"\s++[^\s</]{0,200}/"
    r"|>\s*+\[?(?:to )?parent directory/?\]?\s*+</a"
    r"|href=.\?C=M(?:;|&|&amp;)O=[AD]"  # Apache's link that sorts by date
    r"|<h1>[\w.:-]{1,200} - /[^<]{0,999}</h1>\s*+<hr>",  # IIS
    re.IGNORECASE,
)
_DATE = re.compile(
    r"(?<![\w.])(?:\d{4}[-/](?:\d\d|[a-z]{3})[-/]\d\d"  # 2024-01-08, 2024-Jan-08
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{4}"  # 08-Jan-2024
    r"|[a-z]{3,9} \d\d?, \d{4}"  # January 8, 2024
    r"|\d\d?[-/.]\d\d?[-/.]\d{4})"  # 1/8/2024
    r"(?:,?[ T]\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?[AP]M\b)?"
    r"(?: ?(?:Z\b|GMT\b|UTC\b|[+-]\d\d:?\d\d))?)?",
    re.IGNORECASE,
)
_SIZE = re.compile(r"(?<!\S)(?:-|(\d{1,18}(?:\.\d{1,3})?) ?([KMGT]?)(?:i?B)?)(?!\S)", re.I | re.A)
_ROW_TAGS = ("tr", "li", "br", "hr", "p", "address", "pre", "table", "ul")
_LIST_TAGS = ("pre", "table", "ul", "body", "html")


def is_listing(start: bytes) -> bool:
    """Return whether a file starts as a listing. Only ASCII matters, so UTF-16's zeros go."""
    text = start[:SAMPLE_BYTES].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode("latin1")
    return is_bucket_xml(text) or is_index(text)


def read_page(found: Download) -> Listing:
    """Return what one document lists. Raise FetchError if it is no listing, or not whole."""
    if found.size() > _MAX_BYTES:
        raise FetchError(f"the listing is over the limit of {_MAX_BYTES // MIB} MiB")
    text = found.text()
    if is_bucket_xml(text):
        return read_bucket_xml(text)
    if is_index(text):
        return read_index(text)
    raise not_a("a directory index or a bucket listing", text)


async def with_later_pages(
    first: Listing, url: str, fetch: Callable[[str], Awaitable[Listing]]
) -> Listing:
    """Return the whole listing. Raise FetchError if its pages loop or never end."""
    whole, page, asked = Listing(list(first.files)), first, set()
    while page.more:
        if page.more in asked:
            raise FetchError("the bucket listing's pages go round in a loop")
        asked.add(page.more)
        if len(asked) >= MAX_PAGES:
            raise FetchError(f"the bucket listing is over the limit of {MAX_PAGES:,} pages")
        page = await fetch(with_query(url, dict([page.more])))
        for file in page.files:
            whole.add(file)
    return whole


def is_index(text: str) -> bool:
    is_page = is_html(text) or re.match(r"(?i)\s*<(pre|table|ul)\b", text) is not None
    return is_page and _SIGN_OF_AN_INDEX.search(text) is not None


def read_index(text: str) -> Listing:
    """Return the files and folders on the page. Raise FetchError if it breaks off."""
    page = _Page()
    try:
        page.feed(text.replace("<![", "<!"))  # on which the parser may raise
    except ValueError:
        raise FetchError("the directory index has a malformed character reference") from None
    if not page.has_ended or page.open_lists:
        raise FetchError("the directory index is truncated: it breaks off within its list")
    return page.listing


class _Page(HTMLParser):
    """Gathers rows: a link whose text is the name that it leads to, and the text around it."""

    def __init__(self) -> None:
        super().__init__()
        self.listing = Listing()
        self.has_ended = False  # whether a list has closed since the last file
        self.open_lists: list[str] = []
        self._name: str | None = None
        self._text: list[str] = []
        self._href: str | None = None
        self._label: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _ROW_TAGS:
            self._end_row()
        if tag in ("pre", "table", "ul"):
            self.open_lists.append(tag)
        if tag == "a":
            self._href, self._label = dict(attrs).get("href"), []
        self._text.append(" ")

    def handle_endtag(self, tag: str) -> None:
        if tag == "a" and self._href is not None:
            name = _name(self._href, "".join(self._label))
            if name and self._name not in (None, name):
                self._end_row()
            if name:
                self._name, self.has_ended = name, False
            self._href = None
        if tag in _ROW_TAGS or tag in _LIST_TAGS:
            self._end_row()
        if tag in _LIST_TAGS:
            self.has_ended = True
        if tag in ("body", "html"):
            self.open_lists.clear()
        elif self.open_lists[-1:] == [tag]:
            self.open_lists.pop()

    def handle_data(self, data: str) -> None:
        if self._href is not None:
            self._label.append(data)
        elif self.open_lists[-1:] == ["pre"] and "\n" in data:
            self._text.append(data.partition("\n")[0])
            self._end_row()
            self._text.append(data.rpartition("\n")[2])
        else:
            self._text.append(data)

    def _end_row(self) -> None:
        name, text = self._name, " ".join("".join(self._text).split())
        self._name, self._text = None, []
        if name is None or not self.open_lists:
            return
        date = _DATE.search(text)
        if "<dir>" in text and not name.endswith("/"):
            name += "/"
        size = None if name.endswith("/") else _size_bytes(_DATE.sub(" ", text))
        self.listing.add(ListedFile(name, size, date[0] if date else None))


def _name(href: str, label: str) -> str | None:
    """Return the name that a link leads to, if its label is that name or its shortened start."""
    path = re.split("[?#]", href.strip())[0]
    name = unquote(path.rstrip("/").rpartition("/")[2])
    shown = " ".join(label.split()).rstrip("/@")
    start = re.sub(r"(\.\.>|\.\.\.|…)$", "", shown)
    plain = " ".join(name.split())
    if name in ("", ".", "..") or not start:
        return None
    # A name that is not UTF-8 is garbled in the link, and cannot be compared.
    if plain == shown or (start != shown and plain.startswith(start)) or "\ufffd" in name:
        return name + "/" if path.endswith("/") or label.rstrip().endswith("/") else name
    return None


def _size_bytes(text: str) -> int | None:
    """Return the first size in a row, such as `836` or `1.5M`, which the server has rounded."""
    found = _SIZE.search(text)
    if not found or not found[1]:
        return None
    power = ("", "K", "M", "G", "T").index(found[2].upper())
    return round(float(found[1]) * (1 << 10 * power))
