"""Answers in several pages: the setting `pages`, reading them all, and the signs of more.

Only the envelope around the items is looked at: an item may have a `next` or a `total` of its own.
Field names are compared in lower case and without punctuation, so `has_more` is `hasMore`.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, unquote_plus, urljoin, urlsplit

import httpx2

from bestbefore.data.dataset import Dataset
from bestbefore.dates.parser import AmbiguousDate, DateParser
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import Download
from bestbefore.fetch.download import answer_to, first_answer, is_url
from bestbefore.fetch.formats import glimpse, parse_json
from bestbefore.fetch.request import Paging, Request
from bestbefore.fetch.run import Run
from bestbefore.fetch.transfer import check_size, same_site
from bestbefore.model.paths import json_path
from bestbefore.runtime.credentials import is_credential
from bestbefore.runtime.payload import digest
from bestbefore.runtime.secrets import without_credentials
from bestbefore.runtime.threads import in_stoppable_thread

_ENVELOPE_DEPTH = 3  # objects within objects, as in meta.pagination.links.next
_MOST_ENVELOPE_FIELDS = 50  # an object with more holds data
_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_REL_NEXT = re.compile(r""";\s*rel\s*=\s*(?:"(?:[^"]*\s)?next[\s"]|next\b)""", re.IGNORECASE)
_ADDRESS = re.compile(r"https?://|/|\S*\?\S*=")
_PAGING_OBJECT = re.compile(r"pagin|pageinfo|cursor|links|^page$|^meta(data)?$", re.IGNORECASE)

_MORE = re.compile(
    r"has(more|next)(pages?|results|items)?|more(results|available)|exceededtransferlimit"
    r"|(is)?truncated"
)
_NEXT = re.compile(
    r"(odata)?next(page)?(url|uri|link|href|token|cursor|offset|marker)|nextpage|nextrecordsurl"
    r"|continuation(token)?"
)
_PAGE = re.compile(r"(current)?page(number|num|no|index)?|number")
_PAGES = re.compile(r"(total|nb|num|numberof)?pages|pagecount|lastpage")
_TOTAL = re.compile(
    r"(hydra)?total(count|results|items|records|elements|entries|hits|rows|features|size)"
    r"|numresults|odatacount|numfound|numbermatched|nb?hits|hitcount"
)
_VAGUE_TOTAL = re.compile(r"total|count")  # may be a sum of money, unless paging is in sight
_OFFSET = re.compile(r"offset|skip|start(at|index)?")
_PAGE_SIZE = re.compile(r"limit|perpage|pagesize|maxresults")
_CURSOR = re.compile(r"(?=.*[A-Za-z])[\w/=+-]{12,}")  # and no number or time zone
_LIMIT_IN_QUERY = re.compile(
    r"[?&](?:\$|%24)?(?:limit|top|rows|per_?page|page_?size|resultrecordcount)=(\d{2,9})\b", re.I
)
_HEADERS = {f"x-{name}": name for name in ("total-count", "total-pages", "page", "next-page")}
_HEADERS |= {"x-wp-total": "total-count", "x-wp-totalpages": "total-pages"}  # as fields are named
ROUND_CAPS = (100, 500, 1000, 2000, 5000, 10_000, 50_000)
"""The counts at which APIs stop, many of them without a word."""
LARGE_CAP = 1000


class PageRead(NamedTuple):
    """How many rows a page had; bytes that tell it from any other; and its JSON, if it is such."""

    rows: int
    identity: bytes
    document: Any


async def read_all_pages(
    requests: list[Request],
    paging: Paging,
    read_page: Callable[[Download], PageRead],
    run: Run,
    encoding: str | None,
) -> None:
    """Give each page to `read_page`. Whatever goes wrong on one of them fails the whole fetch.

    No validator is sent, since an unchanged first page says nothing of the others.
    """
    if not is_url(requests[0].place):
        raise ConfigError("it needs a URL, not a path", setting="pages")
    first, found = await first_answer(requests, Path(), run, encoding, False)
    walk = _Walk(read_page, paging, first, run)
    while request := await in_stoppable_thread(walk.read, found):
        if walk.pages >= paging.max_pages:
            raise FetchError(f"there are more than {paging.max_pages:,} pages; raise max_pages")
        try:
            found = await answer_to(request, Path(), run, encoding, False)
        except FetchError as error:
            error.args = (f"page {walk.pages + 1}: {error}",)
            raise


class _Promise(NamedTuple):
    """How many items and pages a page says that there are in all, and how many items it lists."""

    items: int | None
    pages: int | None
    listed: int


class _Walk:
    """The pages read so far, and the way to the next."""

    def __init__(
        self, read_page: Callable[[Download], PageRead], paging: Paging, first: Request, run: Run
    ) -> None:
        self._read_page, self._paging, self._first, self._run = read_page, paging, first, run
        self._asked = [first]
        self._digests: set[str] = set()
        self._bytes = self._records = 0
        self._start: int | None = None  # the first page's number or offset
        self._promises: list[_Promise] = []  # of each page
        self._item_fields: set[str] | None = None  # if the first page is a bare JSON list
        self.pages = 0

    def read(self, found: Download) -> Request | None:
        """Take a page in, close it, and return the request for the next; None after the last."""
        try:
            with found.file:
                return self._read(found)
        except FetchError as error:
            error.args = (f"page {len(self._asked)}: {error}",)
            raise

    def _read(self, found: Download) -> Request | None:
        self._bytes += found.size()
        check_size(self._bytes)
        count, identity, document = self._read_page(found)
        if count and digest(identity) in self._digests:
            raise FetchError("it repeats an earlier page, so the pages loop; check `pages`")
        self._digests.add(digest(identity))
        self.pages += 1
        self._records += count

        if self._paging.path and document is None:
            document = parse_json(found.text())
        self._check_form(document)
        paged = Paged(document, found.headers, count)
        self._promises.append(_Promise(paged.total(is_paged=True), paged.pages, paged.listed))
        request = None
        if self._paging.form == "link" or not paged.is_last(self.pages, self._records):
            request = self._next(found, document, count)
        if request in self._asked:
            if count or request != self._asked[-1]:  # some end by repeating their last cursor
                raise FetchError("it leads back to an earlier page, so the pages loop")
            request = None
        if request:
            self._asked.append(request)
        elif missing := paged.why_not_last(self.pages, self._records):
            raise FetchError(f"the pages end here, though {missing}; check `pages`")
        elif self._paging.checks_total:
            self._check_promise()
        return request

    def _check_form(self, document: Any) -> None:
        """Raise FetchError if a bare JSON list is followed by one object that is no such item."""
        if self.pages == 1 and isinstance(document, list):
            self._item_fields = {name for one in document if isinstance(one, dict) for name in one}
        lone = document[0] if isinstance(document, list) and len(document) == 1 else document
        if self._item_fields is None or not isinstance(lone, dict):
            return
        new = lone.keys() - self._item_fields
        if lone is document:
            is_no_item = bool(new) or not lone
        else:
            is_no_item = new == lone.keys() or any("error" in name.lower() for name in new)
        if is_no_item:
            problem = "it is an object unlike the items of the first page"
            raise FetchError(problem).quoting(glimpse(json.dumps(lone)))

    def _check_promise(self) -> None:
        """Raise FetchError if the pages have ended short of what the last one with items promised.

        Counts are often a little out, and some APIs end at a round number. Those are only doubts.
        """
        filled = [promise for promise in self._promises if promise.listed] or self._promises
        last, listed = filled[-1], sum(promise.listed for promise in filled)
        if (last.pages or 0) > max(len(filled), 1) and len(filled) < len(self._promises):
            raise FetchError(f"it is empty, though there are {last.pages:,} pages")
        page_size = filled[0].listed
        skipped = self._items_before_the_first(page_size)
        if (lacking := (last.items or 0) - listed - skipped) <= 0:
            return
        short = f"the pages end after {listed:,} of {last.items:,} items"
        is_a_little_out = lacking < (page_size if last.listed < page_size else page_size / 4)
        is_capped = listed in ROUND_CAPS and listed >= LARGE_CAP and len(filled) > 1
        if not (is_a_little_out or is_capped):
            raise FetchError(f"{short}; if its total means something else, set check_total = false")
        self._run.remarks.warn(f"{short}; ask for fewer, or for the newest first")
        self._run.remarks.doubt_the_rest(short)

    def _items_before_the_first(self, page_size: int) -> int:
        """Return how many items lie before the page that the seed's own request begins with."""
        asked = Paged(_parameters(self._first.place), {}, 0)
        offset, page = asked.number(_OFFSET), asked.page or 0
        if self._paging.form == "offset":
            offset = self._start or 0
        elif self._paging.form == "page":
            page = self._start or 0
        return offset or max(page - 1, 0) * page_size

    def _next(self, found: Download, document: Any, count: int) -> Request | None:
        paging, first = self._paging, self._first
        if paging.form in ("offset", "page"):
            if self._start is None:
                self._start = self._first_number(document)
            step = self._records if paging.form == "offset" else self.pages
            return with_parameter(first, paging.parameter, self._start + step) if count else None
        value = json_path(paging.path).find(document) if paging.path else next_link(found.headers)
        if value is None or value is False or value == "":
            return None
        if paging.form == "cursor" and isinstance(value, str | int):
            return with_parameter(first, paging.parameter, value)
        if not isinstance(value, str):
            raise FetchError(f"{paging.path!r} holds no text; check `pages`")
        # A mirror's address is not the one that a relative link starts from.
        base = found.url if not self._run.http.is_mirrored else self._asked[-1].place
        return at_link(first, base, value)

    def _first_number(self, document: Any) -> int:
        given = parameter_of(self._first, self._paging.parameter)
        if given is None:
            return 0 if self._paging.form == "offset" or Paged(document, {}, 0).page == 0 else 1
        if not str(given).isdecimal():
            raise ConfigError(f"{self._paging.parameter} must be a number", setting="pages")
        return int(given)


def parameter_of(request: Request, name: str) -> Any:
    """Return a parameter of the URL, or else of the body; None if neither has it."""
    value: Any = request.body
    for key in name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return _parameters(request.place).get(name, value)


def with_parameter(request: Request, name: str, value: str | int) -> Request:
    """Return the request with a parameter set: in a body that is a table, unless the URL has it."""
    if isinstance(request.body, dict) and name not in _parameters(request.place):
        body = table = deepcopy(request.body)
        *parents, last = name.split(".")
        for key in parents:
            table = table.setdefault(key, {})
        table[last] = value
        return replace(request, body=body)
    return replace(request, place=with_query(request.place, {name: str(value)}))


def at_link(first: Request, base: str, link: str) -> Request:
    """Return the request for a link. Only the site of the `first` request gets its credentials."""
    try:
        url, origin = httpx2.URL(urljoin(base, link.strip())), httpx2.URL(first.place)
    except (ValueError, httpx2.InvalidURL):
        raise FetchError("its next link is no valid URL") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise FetchError("its next link is no http(s) URL")
    keys = {name: v for name, v in _parameters(first.place).items() if is_credential(name) and v}
    linked = _parameters(str(url))
    if same_site(url, origin):
        missing = {name: value for name, value in keys.items() if name not in linked}
        place = str(url.copy_with(userinfo=origin.userinfo))
        return replace(first, place=with_query(place, missing))
    echoed = {n for n, v in linked.items() if v in keys.values() or without_credentials(v) != v}
    place = with_query(str(url.copy_with(userinfo=b"")), dict.fromkeys(echoed))
    if without_credentials(unquote(place)) != unquote(place):
        raise FetchError("its next link would take a credential to another host")
    return Request(place)


def _parameters(url: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(url).query, keep_blank_values=True))


def with_query(url: str, parameters: Mapping[str, str | None]) -> str:
    """Return a URL with these parameters set; None removes one. The others keep their spelling."""
    parts = urlsplit(url)
    pairs = [
        pair
        for pair in parts.query.split("&")
        if pair and unquote_plus(pair.partition("=")[0]) not in parameters
    ]
    pairs += [
        f"{quote(name, safe='$')}={quote(value, safe='')}"
        for name, value in parameters.items()
        if value is not None
    ]
    return parts._replace(query="&".join(pairs), fragment="").geturl()


class _Field(NamedTuple):
    parent: str  # the path of its object, with a closing dot; "" at the top
    key: str
    value: Any

    @property
    def name(self) -> str:
        return re.sub(r"[\W_]", "", self.key.lower())

    @property
    def path(self) -> str:
        return self.parent + self.key

    @property
    def is_about_paging(self) -> bool:
        return any(_PAGING_OBJECT.search(name) for name in self.parent.split("."))

    @property
    def number(self) -> int | None:
        return int(self.value) if re.fullmatch(r"\d{1,15}", _short(self.value)) else None


class Paged:
    """What the fields around a page's items, and its headers, say of the other pages.

    `count` is that of the items that were read, of which `items` may have picked only some.
    """

    def __init__(
        self, document: Any, headers: Mapping[str, str], count: int, items: Sequence[Any] = ()
    ) -> None:
        within = {id(field.value) for field in _envelope(document, set())}
        self.fields = list(_envelope(document, within.intersection(map(id, items))))
        self.fields += [_Field("", n, headers[h]) for h, n in _HEADERS.items() if h in headers]
        self.lengths = [len(f.value) for f in self.fields if isinstance(f.value, list)]
        whole = len(document) if isinstance(document, list) else 0
        self.listed = max([count, *(self.lengths or [whole])])
        self.flags = [f for f in self.fields if _MORE.fullmatch(f.name) and type(f.value) is bool]
        self.more = next((f"`{flag.path}` is true" for flag in self.flags if flag.value), None)
        links = filter(_names_next_page, self.fields)
        self.next_page = next((f"`{link.path}` names a next page" for link in links), None)
        self.page, self.pages = self.number(_PAGE), self.number(_PAGES)

    def number(self, names: re.Pattern[str]) -> int | None:
        numbers = (field.number for field in self.fields if names.fullmatch(field.name))
        return next((number for number in numbers if number is not None), None)

    def total(self, *, is_paged: bool = False) -> int | None:
        """Return how many items the source says that it has in all.

        With `is_paged`, a bare `total` beside a list counts, though nothing else tells of paging.
        """
        if (total := self.number(_TOTAL)) is not None:
            return total
        fields = self.fields
        beside_paging = {
            f.parent
            for f in fields
            if f.is_about_paging or _PAGE_SIZE.fullmatch(f.name) or f.name in ("offset", "results")
        }
        vague = [f for f in fields if f.parent in beside_paging and _VAGUE_TOTAL.fullmatch(f.name)]
        if is_paged:  # a `count` that is the page's own is then met
            names = ("total", "count") if any(f.name == "next" for f in fields) else ("total",)
            beside_lists = {field.parent for field in fields if isinstance(field.value, list)}
            vague += [f for f in fields if f.name in names and f.parent in beside_lists]
            vague += [f for f in fields if f.path.endswith("total.value")]  # Elasticsearch
        elif self.next_page:  # beside that, `count` is often of this page alone
            vague = [field for field in vague if field.name == "total"]
        return max((field.number for field in vague if field.number is not None), default=None)

    def is_last(self, pages: int, items: int) -> bool:
        """Return whether it says that there is no more, after so many pages and items in all."""
        if self.more or any(not flag.name.endswith("truncated") for flag in self.flags):
            return not self.more
        # A bare `count` may be that of this page alone, so it cannot end the first.
        is_total = any(_TOTAL.fullmatch(f.name) or f.name == "total" for f in self.fields)
        return pages == self.pages or (items == self.total() and (pages > 1 or is_total))

    def why_not_last(self, pages: int, items: int) -> str | None:
        """Return a clause that says why there must be more; None if nothing does."""
        if self.more or self.is_last(pages, items):
            return self.more
        if self.pages is not None and max(pages, self.page or 0) < self.pages:
            return f"there are {self.pages:,}"
        is_short = (total := self.total()) is None or total > items
        return self.next_page if pages == 1 and items and is_short else None


def next_link(headers: Mapping[str, str]) -> str | None:
    """Return the address of the next page in a Link header, as it is written there."""
    links = _LINK.findall(headers.get("link", ""))
    return next((url for url, parameters in links if _REL_NEXT.search(parameters)), None)


def sign_of_more(document: Any, items: Sequence[Any], headers: Mapping[str, str]) -> str | None:
    """Return what shows that there are more items, such as "page 1 of 3"; None if nothing does.

    It never quotes an address or a cursor, which may hold a secret.
    """
    if next_link(headers):
        return "its Link header names a next page"
    paged = Paged(document, headers, len(items), items)
    if paged.flags:  # they outrank a cursor, which some APIs send on the last page too
        return paged.more
    if not paged.lengths and len(items) == 1 and items[0] is document:
        return None  # one record, whose `pages` or `total_count` are its own
    count, page = paged.listed, max(paged.page or 0, 1)  # some count from 0
    if paged.page is not None and paged.pages is not None:
        return f"page {page:,} of {paged.pages:,}" if page < paged.pages else None
    if (total := paged.total(is_paged=count in ROUND_CAPS)) is not None and total >= count:
        before = paged.number(_OFFSET) or (page - 1) * (paged.number(_PAGE_SIZE) or count)
        # A total outranks a link: CKAN sends one even when it has given everything.
        return f"it holds {count:,} of {total:,} items" if before + count < total else None
    return paged.next_page


def remark_on_more(
    found: Download,
    dataset: Dataset,
    count: int,
    dates: Callable[[], Sequence[object]],
    parser: DateParser,
) -> None:
    """Warn if a lone page says that there is more, or has as many rows as an API would stop at.

    Unless it runs from new to old, the newest rows may be unread, which raises a doubt.
    """
    if sign := dataset.sign_of_more or sign_of_more(None, (), found.headers):
        more = f"the answer was cut short or has more pages ({sign})"
        found.remarks.warn(f"{more}; only this page is read, unless you set `pages`")
        if not is_newest_first(dates(), parser):
            found.remarks.doubt_the_rest(more)
        return
    limit = _LIMIT_IN_QUERY.search(found.url)
    is_capped = count in ROUND_CAPS or (limit and int(limit[1]) == count)
    paged = Paged(dataset.document, {}, count)
    is_whole = paged.total(is_paged=True) == count or paged.is_last(1, count)
    if is_whole or not (found.url and is_capped):
        return
    if (own := dates()) and not is_newest_first(own, parser):
        cut = f"the answer has exactly {count:,} items, so the source may have cut it there"
        if count >= LARGE_CAP:  # a smaller one is often the last so many, and then all is well
            found.remarks.warn(f"{cut}; ask for the newest first or for more, or set `pages`")
        found.remarks.doubt_the_rest(cut)


def likely_paging(document: Any, headers: Mapping[str, str]) -> str | dict[str, str] | None:
    """Return the setting `pages` that a first page suggests; None if it suggests none."""
    if next_link(headers):
        return "link"
    paged = Paged(document, {}, 0)
    for field in (fields := paged.fields):
        if not (_names_next_page(field) or (field.name == "endcursor" and field.value)):
            continue
        keys = [*field.parent.split(".")[:-1], field.key]
        path = ".".join(key if key.isidentifier() else json.dumps(key) for key in keys)
        if isinstance(field.value, list):
            return {"next": f"{path}[?rel=='next'].href | [0]"}
        if isinstance(field.value, dict) and "href" in field.value:
            return {"next": f"{path}.href"}
        if _ADDRESS.match(_short(field.value)):
            return {"next": path}
        name = re.sub(r"^next_?(.)", lambda rest: rest[1].lower(), field.key)
        return {"cursor": path, "param": {"next": "cursor", "endCursor": "after"}.get(name, name)}
    if any(field.name == "exceededtransferlimit" for field in fields):
        return {"offset": "resultOffset"}  # ArcGIS
    if offset := next((field for field in fields if _OFFSET.fullmatch(field.name)), None):
        return {"offset": offset.key}
    if paged.page is not None or "x-total-pages" in headers:
        return {"page": "page"}
    return {"offset": "offset"} if paged.total() else None


def is_newest_first(dates: Sequence[object], parser: DateParser) -> bool:
    """Return whether dates run from new to old: the first third is newer than the last third.

    The order is unknown, and the answer False, if they are all the same.
    """
    stamps = [parser.read(date) for date in dates]
    for order in (0, 1):  # day first, then month first
        read = [stamp[order] if isinstance(stamp, AmbiguousDate) else stamp for stamp in stamps]
        starts = [stamp.start for stamp in read if stamp is not None]
        third = max(len(starts) // 3, 1)
        head, tail = starts[:third], starts[-third:]
        if starts and min(head) >= max(tail) and starts[0] > starts[-1]:
            return True
    return False


def _envelope(value: Any, item_ids: set[int], parent: str = "") -> Iterator[_Field]:
    """Yield the fields of the objects that are not items, the outermost first."""
    if not parent and isinstance(value, list) and len(value) == 2 and isinstance(value[1], list):
        yield _Field("", "items", value[1])  # the World Bank's [paging, items]
        value, item_ids = value[0], set()
    if not isinstance(value, dict) or id(value) in item_ids or len(value) > _MOST_ENVELOPE_FIELDS:
        return
    yield from (_Field(parent, key, inner) for key, inner in value.items())
    if parent.count(".") < _ENVELOPE_DEPTH:
        for key, inner in value.items():
            yield from _envelope(inner, item_ids, f"{parent}{key}.")


def _names_next_page(field: _Field) -> bool:
    if field.name == "links" and isinstance(field.value, list):  # OGC API, STAC
        return any(isinstance(link, dict) and link.get("rel") == "next" for link in field.value)
    if not field.value:
        return False
    if field.name in ("next", "after") and field.is_about_paging:
        return True
    if field.name == "offset":  # Airtable
        return _CURSOR.fullmatch(_short(field.value)) is not None
    if field.name == "next":
        return _ADDRESS.match(_short(field.value)) is not None
    return _NEXT.fullmatch(field.name) is not None


def _short(value: Any) -> str:
    """Return a text or a whole number as text; "" for anything else."""
    return str(value) if type(value) in (str, int) else ""
