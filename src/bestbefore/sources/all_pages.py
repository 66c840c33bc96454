"""Reading every page of a source. Whatever goes wrong on one of them fails the whole fetch."""

import json
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from bestbefore.core.documents import glimpse, parse_json
from bestbefore.core.download import Download
from bestbefore.dates.moments import to_ms
from bestbefore.errors import ConfigError, FetchError
from bestbefore.http.transfer import check_size
from bestbefore.runner.context import Run
from bestbefore.runtime.threads import in_stoppable_thread
from bestbefore.sources import pages
from bestbefore.sources.download import answer_to, first_answer, is_url
from bestbefore.sources.json import search
from bestbefore.sources.next_request import at_link, parameter_of, with_parameter
from bestbefore.sources.paging import Paging
from bestbefore.sources.request import Request

if TYPE_CHECKING:
    from bestbefore.sources.source import FileSource


async def all_pages(source: "FileSource", paging: Paging, place: str, run: Run) -> list[Any]:
    """Return what `source.read_page` makes of each page.

    No validator is sent, since an unchanged first page says nothing of the others.
    """
    requests = source.request.requests(place, source.headers, run)
    if not is_url(requests[0].place):
        raise ConfigError("it needs a URL, not a path", setting="pages")
    first, found = await first_answer(requests, source.folder, run, source.encoding, False)
    walk = _Walk(source, paging, first, run)
    while request := await in_stoppable_thread(walk.read, found):
        if len(walk.pages) >= paging.max_pages:
            raise FetchError(f"there are more than {paging.max_pages:,} pages; raise max_pages")
        try:
            found = await answer_to(request, source.folder, run, source.encoding, False)
        except FetchError as error:
            error.args = (f"page {len(walk.pages) + 1}: {error}",)
            raise
    return walk.pages


class _Walk:
    """The pages read so far, and the way to the next."""

    def __init__(self, source: "FileSource", paging: Paging, first: Request, run: Run) -> None:
        self._source, self._paging, self._first, self._run = source, paging, first, run
        self._asked = [first]
        self._digests: set[bytes] = set()
        self._bytes = self._records = 0
        self._start: int | None = None  # the first page's number or offset
        self._promises: list[pages.Promise] = []  # of each page
        self._item_fields: set[str] | None = None  # if the first page is a bare JSON list
        self.pages: list[Any] = []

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
        page = self._source.read_page(found, to_ms(self._run.now), self._run.http.deadline)
        items = self._source.public(page)
        count = self._source.count(items)
        found.file.seek(0)
        # The items alone, where we have them: the envelope may differ though they do not.
        digest = blake2b(repr(items).encode() if isinstance(items, list) else found.file.read())
        if count and digest.digest() in self._digests:
            raise FetchError("it repeats an earlier page, so the pages loop; check `pages`")
        self._digests.add(digest.digest())
        self.pages.append(page)
        self._records += count

        document = self._envelope(found)
        self._check_form(document)
        self._promises.append(pages.promise_of(document, found.headers, count))
        progress = pages.progress(document, found.headers, len(self.pages), self._records)
        request = None
        if self._paging.form == "link" or not progress.is_complete:
            request = self._next(found, document, count)
        if request in self._asked:
            if count or request != self._asked[-1]:  # some end by repeating their last cursor
                raise FetchError("it leads back to an earlier page, so the pages loop")
            request = None
        if request:
            self._asked.append(request)
        elif progress.missing:
            raise FetchError(f"the pages end here, though {progress.missing}; check `pages`")
        elif self._paging.checks_total:
            self._check_promise()
        return request

    def _check_form(self, document: Any) -> None:
        """Raise FetchError if a bare JSON list is followed by one object that is no such item."""
        if len(self.pages) == 1 and isinstance(document, list):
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
        is_capped = listed in pages.ROUND_CAPS and listed >= pages.LARGE_CAP and len(filled) > 1
        if not (is_a_little_out or is_capped):
            raise FetchError(f"{short}; if its total means something else, set check_total = false")
        self._run.remarks.warn(f"{short}; ask for fewer, or for the newest first")
        self._run.remarks.doubt_the_rest(short)

    def _items_before_the_first(self, page_size: int) -> int:
        """Return how many items lie before the page that the seed's own request begins with."""
        offset, page = pages.start_in(self._first.place)
        if self._paging.form == "offset":
            offset = self._start or 0
        elif self._paging.form == "page":
            page = self._start or 0
        return offset or max(page - 1, 0) * page_size

    def _envelope(self, found: Download) -> Any:
        """Return the page as JSON, if its kind or `pages` says that it is; otherwise None."""
        if self._paging.path:
            return parse_json(found.text())
        return self._source.envelope(found)

    def _next(self, found: Download, document: Any, count: int) -> Request | None:
        paging, first = self._paging, self._first
        if paging.form in ("offset", "page"):
            if self._start is None:
                self._start = self._first_number(document)
            step = self._records if paging.form == "offset" else len(self.pages)
            return with_parameter(first, paging.parameter, self._start + step) if count else None
        value = search(paging.path)(document) if paging.path else pages.next_link(found.headers)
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
            return 0 if self._paging.form == "offset" or pages.counts_from_zero(document) else 1
        if not str(given).isdecimal():
            raise ConfigError(f"{self._paging.parameter} must be a number", setting="pages")
        return int(given)
