"""Finding a portal's catalog, and reading all of its pages."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from bestbefore.dates.moments import DAY, MINUTE
from bestbefore.dates.words import counted, listed
from bestbefore.errors import FetchError, start_of
from bestbefore.fetch.answer import Download, Remarks
from bestbefore.fetch.download import answer_to, is_url
from bestbefore.fetch.formats import glimpse, is_html, parse_json
from bestbefore.fetch.paging import with_query
from bestbefore.fetch.request import Request
from bestbefore.fetch.run import Run
from bestbefore.model.seed import MAX_GROUPS
from bestbefore.runtime.secrets import without_credentials
from bestbefore.sources.portal.listings import (
    CatalogEntry,
    data_sets,
    frequency_of,
    overdue_days,
    page_of,
)

if TYPE_CHECKING:
    from bestbefore.sources.portal import PortalSource

_CKAN_SEARCH = "/api/3/action/package_search"
_SOCRATA_SEARCH = "/api/catalog/v1"
_SOCRATA_HOSTS = ("api.us.socrata.com", "api.eu.socrata.com")
_SOCRATA_LARGEST_TOTAL = 10_000  # its resultSetSize stops here
_QUOTED_FREQUENCIES, _QUOTED_CHARS = 3, 40  # in a warning
_PAGE_SIZE = "1000"  # the most that CKAN gives by default


class NoListing(FetchError):
    """There is no catalog at an address, as opposed to one that is failing."""


class BrokenListing(FetchError):
    """There is a catalog, and it cannot be read to its end."""


class CatalogListing(NamedTuple):
    """`gap` is a clause that says why some data sets may be missing; None if none is."""

    data_sets: list[CatalogEntry]
    gap: str | None = None


class _Page(NamedTuple):
    data_sets: list[CatalogEntry]
    total: int | None


class Catalog:
    """One run's reading of a portal. A page that fails makes the whole reading fail."""

    def __init__(self, source: "PortalSource", run: Run) -> None:
        self._source, self._run, self._filter = source, run, source.given.get("filter")

    async def listing(self, request: Request) -> CatalogListing:
        """Return what is listed at a site, a catalog's own URL, or a path."""
        if not is_url(request.place):
            return await self._document(request)
        path = urlsplit(request.place).path.rstrip("/").lower()
        if path.endswith("/package_search"):
            return await self._ckan(request)
        if path.endswith(_SOCRATA_SEARCH):
            return await self._socrata(request)
        if path.endswith((".json", ".jsonld")):
            return await self._document(request)
        return await self._site(request)

    async def _site(self, request: Request) -> CatalogListing:
        url = urlsplit(request.place)
        root = url.path.rstrip("/").removesuffix("/dataset").removesuffix("/browse")

        def at(path: str) -> Request:
            return replace(request, place=url._replace(path=root + path).geturl())

        tries = {"as CKAN": partial(self._ckan, at(_CKAN_SEARCH))}
        if url.path.strip("/") not in ("", "browse"):
            tries["as a listing"] = partial(self._document, request)
        elif url.scheme == "https" or self._run.http.is_mirrored:  # Socrata has no plain sites
            # The catalog is on another host, which gets no credential but its own.
            token = {n: v for n, v in request.headers.items() if n.lower() == "x-app-token"}
            query = urlencode({"domains": url.hostname, "search_context": url.hostname})
            for host in _SOCRATA_HOSTS:
                search = Request(f"https://{host}{_SOCRATA_SEARCH}?{query}", token)
                tries[f"at {host}"] = partial(self._socrata, search)
        tries["at /data.json"] = partial(self._last_resort, at("/data.json"))
        reasons = []
        for way, read in tries.items():
            try:
                return await read()
            except NoListing as error:
                reasons.append(f"{way}: {error}")
        hint = "give the address of its listing"
        raise NoListing(f"no catalog was found; {hint} ({'; '.join(reasons)})")

    async def _last_resort(self, request: Request) -> CatalogListing:
        """Return a site's `data.json`, as ArcGIS Hub has it; but not in place of another listing.

        CKAN and Socrata sites have one too, with other ids and dates, and their APIs may be down.
        """
        listing, before = await self._document(request), await self._run.previous()
        known = {one.get("id") for one in before or () if isinstance(one, dict)}
        if known and known.isdisjoint(one["id"] for one in listing.data_sets):
            raise NoListing("it has none of the data sets that were listed before")
        return listing

    async def _document(self, request: Request) -> CatalogListing:
        """Return the listing in one document, which may be a saved page of a longer one."""
        page = await self._page(request)
        _check_number(len(page.data_sets))
        gap = None
        if page.total is not None and len(page.data_sets) < page.total:
            gap = f"the listing has {len(page.data_sets):,} of {page.total:,} data sets"
        wanted = (self._filter or "").casefold()
        data_sets = _with_distinct_ids(page.data_sets)
        return CatalogListing([one for one in data_sets if _has(one, wanted)], gap)

    async def _ckan(self, request: Request) -> CatalogListing:
        # Its default order moves with every edit, so that pages would overlap.
        parameters = {"rows": _PAGE_SIZE, "sort": "id asc"}
        if narrowed := self._filter:
            own = dict(parse_qsl(urlsplit(request.place).query)).get("fq")
            parameters["fq"] = f"+({own}) +({narrowed})" if own else f"+({narrowed})"
        found: dict[str, CatalogEntry] = {}
        totals, start = set(), 0
        while True:
            page = await self._next(_with(request, parameters | {"start": str(start)}), found)
            total, start = page.total or 0, start + len(page.data_sets)
            totals.add(total)
            _check_number(total)
            if start >= total and (page.data_sets or not found):
                is_whole = len(totals) == 1 and len(found) >= total
                gap = None if is_whole else "the listing changed while its pages were read"
                return CatalogListing(list(found.values()), gap)
            if not page.data_sets:
                raise _broken_off(len(found), max(totals))

    async def _socrata(self, request: Request) -> CatalogListing:
        own = dict(parse_qsl(urlsplit(request.place).query))
        # An offset ends at 10,000, and scrolling does not.
        parameters = {"limit": _PAGE_SIZE, "scroll_id": "", "offset": None, "order": None}
        if "only" not in own:
            parameters["only"] = "dataset"  # and no charts, maps or stories made from one
        if narrowed := self._filter:
            parameters |= dict(parse_qsl(narrowed)) if "=" in narrowed else {"q": narrowed}
        found: dict[str, CatalogEntry] = {}
        page = await self._next(_with(request, parameters), found)
        if not (total := page.total or len(found)) and not narrowed:
            raise NoListing("it lists no data set")
        while page.data_sets:
            # One that is added meanwhile raises the total, and must not push the last one out.
            if len(found) >= max(total, page.total or 0) and total < _SOCRATA_LARGEST_TOTAL:
                break
            parameters["scroll_id"] = page.data_sets[-1]["id"]
            page = await self._next(_with(request, parameters), found)
        if len(found) < total:
            raise _broken_off(len(found), total)
        return CatalogListing(list(found.values()))

    async def _next(self, request: Request, found: dict[str, CatalogEntry]) -> _Page:
        """Return a page, after adding its data sets to those `found` so far."""
        before = len(found)
        try:
            page = await self._page(request)
        except FetchError as error:
            if not before:
                raise
            broken = BrokenListing(f"the listing broke off after {before:,} data sets: {error}")
            vars(broken).update(vars(error))  # its status, its kind and when to ask again
            raise broken from None
        found.update((one["id"], one) for one in page.data_sets)
        _check_number(len(found))
        if page.data_sets and len(found) == before:
            raise BrokenListing(f"the listing repeats itself after {before:,} data sets")
        return page

    async def _page(self, request: Request) -> _Page:
        folder, encoding = self._source.seed.origin.folder, self._source.given.get("encoding")
        try:
            # No validator is sent, since an unchanged first page says nothing of the others.
            found = await answer_to(request, folder, self._run, encoding, False)
        except FetchError as error:
            if error.status == 404:
                raise NoListing(str(error), status=error.status) from None
            raise
        return await self._run.in_thread(self._read, found, request.place)

    def _read(self, found: Download, place: str) -> _Page:
        with found.file:
            text = found.text()
        if is_html(text):
            raise NoListing(f"the answer is a web page{glimpse(text)}")
        document = parse_json(text)
        if (page := page_of(document)) is None:
            raise NoListing("the answer is no CKAN, Socrata or DCAT listing").quoting(glimpse(text))
        api = place if is_url(place) else str(document.get("help"))
        site, is_api, _ = without_credentials(api).partition("/api/")
        links_from = site if is_api and is_url(site) else None
        return _Page(data_sets(page, links_from, self._source.seed.date_parser), page.total)


def _with(request: Request, parameters: Mapping[str, str | None]) -> Request:
    return replace(request, place=with_query(request.place, parameters))


def _with_distinct_ids(listed: list[CatalogEntry]) -> list[CatalogEntry]:
    """Return the data sets, with a number after each identifier that is used again."""
    uses: dict[str, int] = {}
    for one in listed:
        uses[one["id"]] = use = uses.get(one["id"], 0) + 1
        if use > 1:
            one["id"] += f" ({use})"
    return listed


def _has(one: CatalogEntry, text: str) -> bool:
    fields = one["id"], one["title"], one["publisher"]
    return any(text in field.casefold() for field in fields if field)


def _check_number(number: int) -> None:
    if number > MAX_GROUPS:
        raise BrokenListing(f"it has over {MAX_GROUPS:,} data sets, the limit; set `filter`")


def _broken_off(number: int, total: int) -> FetchError:
    return BrokenListing(f"the listing broke off after {number:,} of {total:,} data sets")


def remark_on(listing: CatalogListing, remarks: Remarks, covers_the_rest: bool) -> None:
    """Warn of what cannot be judged. `covers_the_rest` says that `max_part_age` has a `*`."""
    if listing.gap:
        remarks.warn(f"Some data sets may be missing, since {listing.gap}.")
    unreadable: Counter[str] = Counter()
    undeclared = undated = 0
    for one in listing.data_sets:
        frequency = frequency_of(one)
        if frequency == "unreadable":
            unreadable[repr(start_of(str(one["frequency"]), _QUOTED_CHARS))] += 1
        undeclared += frequency == "undeclared"
        is_judged = not isinstance(frequency, str)
        is_judged |= covers_the_rest and frequency != "unscheduled"
        undated += is_judged and one["date"] is None
    if unreadable:
        examples = listed([text for text, _ in unreadable.most_common()], _QUOTED_FREQUENCIES)
        remarks.warn(
            f"The frequency of {counted(unreadable.total(), 'data set')} cannot be read"
            f" ({examples}), and counts as not declared."
        )
    if undated:
        remarks.warn(
            f"For {counted(undated, 'data set')} with a budget, the listing has no usable date"
            " of the data, which counts as overdue."
        )
    if undeclared and undeclared == len(listing.data_sets) and not covers_the_rest:
        remarks.warn("No data set declares a frequency; set `max_part_age` to judge them.")


def budgets_min(listing: CatalogListing) -> dict[str, int | None]:
    """Return the budget that each data set declares, as `DeclaredGroups` has them."""
    budgets: dict[str, int | None] = {}
    for one in listing.data_sets:
        frequency = frequency_of(one)
        if frequency == "unscheduled":
            budgets[one["id"]] = None
        elif not isinstance(frequency, str):
            budgets[one["id"]] = overdue_days(frequency) * DAY // MINUTE
    return budgets
