"""Working out what a source is, and how to read it. This is the only place that guesses."""

import math
import shlex
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from bestbefore.config.seeds import SOURCES, SeedReader
from bestbefore.dates.column import DateColumn, dated
from bestbefore.dates.moments import DAY, from_ms, iso, zone
from bestbefore.dates.sieve import KEPT_DATES
from bestbefore.dates.words import counted
from bestbefore.engine.fetching import fetch_once
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import Download, Remarks
from bestbefore.fetch.download import is_url
from bestbefore.fetch.paging import likely_paging
from bestbefore.fetch.request import REQUEST_SETTINGS
from bestbefore.fetch.run import Run
from bestbefore.model.declaration import Declaration
from bestbefore.model.rhythm import RECENT_RELEASES
from bestbefore.model.seed import Seed
from bestbefore.probe import documents, files, html, tables, xml
from bestbefore.probe import kinds as portals
from bestbefore.probe.fields import Guess, are_monthly_loads, implied_period
from bestbefore.probe.kinds import LOOK_BACK_DAYS, check_address, feed_link, kind_of, with_today
from bestbefore.runtime.logs import SeedLog
from bestbefore.runtime.secrets import Secrets
from bestbefore.sources.files import FilesSource
from bestbefore.sources.portal.catalogs import BrokenListing
from bestbefore.sources.rows import RowSource
from bestbefore.sources.source import FileSource, Source

_DOWNLOAD_SETTINGS = ("headers", "timeout", "timezone", "encoding", *REQUEST_SETTINGS)
_MAX_ROWS_TO_KEEP = 100_000  # past it, `add` writes keep_data = false
_SAME_DATE_MS = DAY  # candidates closer than this may be one date, with and without its time


@dataclass
class Finding:
    """What a probe found. Times are epoch ms.

    `settings` is the seed's table, without budgets. `releases` are the latest distinct dates,
    oldest first. `others` pairs each other candidate for `date` with the newest date it gives.
    `doubts` are sentences that ask for a flag; `warnings` are sentences that ask for nothing.
    """

    kind: str
    settings: dict[str, Any]
    seed: Seed
    records: int = 0
    dated: int = 0
    newest: int | None = None
    oldest: int | None = None
    unit: str | None = None  # what its newest date stands for
    releases: list[int] = field(default_factory=list)
    written: list[object] = field(default_factory=list)  # a few dates, as the source gives them
    others: list[tuple[Any, int | None]] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Probe:
    """Looks at sources. `folder` is where a command runs, and `now` is in epoch ms.

    With `undated`, no date is looked for.
    """

    def __init__(
        self, secrets: Secrets, mirror: str | None, folder: Path, now: int, *, undated: bool = False
    ) -> None:
        self._undated = undated
        self._secrets = secrets
        self._reader = SeedReader(Path(), secrets, mirror)
        self._folder = folder
        self._now = now

    def look(self, place: Any, kind: str | None, given: dict[str, Any]) -> Finding:
        """Return what a source holds, guessing the settings that are not `given`.

        A web page is followed to the feed that it links to.
        """
        if kind == "files" or (not kind and files.is_place_of_files(place)):
            return self._probe_files(place, given)
        kind = kind or ("sql" if "query" in given else None)
        if kind in ("sql", "command"):
            return self._probe_query_or_command(kind, place, given)
        check_address(place)
        if kind == "portal" or (not kind and "filter" in given):
            return self._probe_portal(place, given)
        place, given = self._with_today(place, given)
        may_be_portal = not (kind or self._undated) and portals.may_be_meant(given)
        try:
            found = self._download(place, given)
        except FetchError as error:
            has_no_home_page = may_be_portal and error.status == 404 and portals.is_site(place)
            if has_no_home_page and (portal := self._portal_at(place, given)):
                return portal
            raise
        with found.file:
            if not kind and files.lists_files(found):
                return self._probe_files(place, given)
            kind = kind or kind_of(found)
            if may_be_portal and kind == "json" and portals.is_listing(found):
                return self._probe_portal(place, given)
            may_be_portal &= kind == "page" and portals.may_be_home_page(found, place)
            if may_be_portal and (portal := self._portal_at(place, given)):
                return portal
            if kind == "page" and (self._undated or html.is_read_itself(found, place, given)):
                kind = "html"
            if kind != "page":
                first_page = {n: v for n, v in given.items() if n not in ("pages", "max_pages")}
                finding = self._probe_file(kind, place, first_page, found)
                return self._with_pages(finding, given, found)
            link = feed_link(found).replace("{", "%7B")  # a page's braces are never filled in
        if is_url(link := urljoin(place, link)):  # a page may name no file of ours
            if urljoin(link, "/") != urljoin(place, "/"):  # and gets no credential sent elsewhere
                given = {
                    name: value for name, value in given.items() if name not in ("headers", "oauth")
                }
            given = {n: v for n, v in given.items() if n not in ("body", "method", "look_back")}
            return self.look(link.replace("${", "%24%7B"), "feed", given)
        raise FetchError("the page's feed link is no http(s) URL")

    def _with_today(self, place: str, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """Return the URL and the settings that will ask for each run's own day."""
        today = from_ms(self._now).astimezone(zone(given.get("timezone", "UTC"))).date()
        if not is_url(place) or (dated := with_today(place, today)) == place:
            return place, given
        return dated, {"look_back": LOOK_BACK_DAYS} | given

    def _with_pages(self, first: Finding, given: dict[str, Any], found: Download) -> Finding:
        """Return the finding for all pages, if `pages` is given or the first may not do."""

        async def fetch(source: Source, run: Run) -> Any:
            data = await source.fetch(first.settings[first.kind], run)
            warnings.extend(_sentences(run.remarks))
            return data

        def measure(settings: dict[str, Any]) -> Finding:
            def data(source: Source) -> Any:
                return fetch_once(first.seed, partial(fetch, source), self._secrets, self._now)

            whole = self._measure(first.kind, first.settings | settings, data)
            whole.doubts, whole.warnings = first.doubts, whole.warnings + warnings
            return whole

        warnings: list[str] = []
        limits: dict[str, Any] = {
            name: given[name] for name in ("pages", "max_pages") if name in given
        }
        if "pages" in given:
            return measure(limits)
        if first.kind != "json" or not found.remarks.doubt:
            return first
        source = self._declare("json", first.settings)[1]
        assert isinstance(source, FileSource)
        if not (pages := likely_paging(source.envelope(found), found.headers)):
            return first
        try:
            return measure({"pages": pages} | limits)
        except FetchError as error:
            first.warnings.append(f"The other pages could not be read ({error}); try --pages.")
            return first

    def _download(self, place: str, given: dict[str, Any]) -> Download:
        settings = {name: v for name, v in given.items() if name in _DOWNLOAD_SETTINGS}
        seed, source = self._declare("feed", {"feed": place} | settings)
        assert isinstance(source, FileSource)
        fetch = partial(source.download, place)
        found: Download = fetch_once(seed, fetch, self._secrets, self._now)
        return found

    def _probe_file(self, kind: str, place: str, given: dict[str, Any], found: Download) -> Finding:
        def data(source: Source) -> Any:
            assert isinstance(source, FileSource)
            found.file.seek(0)
            found.remarks = deepcopy(of_download)
            return source.read(found, self._now, math.inf)

        guess, of_download = Guess({}), found.remarks
        if kind == "feed" and self._undated:
            raise ConfigError("a feed is always read with its dates; leave out --no-date")
        if kind == "json":
            guess = documents.guess(data(self._declare(kind, {kind: place})[1]), given)
        elif kind == "xml":
            guess = xml.guess(found, given)
        elif kind == "html":
            guess = html.guess(found, given, self._now, is_undated=self._undated)
        elif kind == "table":
            guess = tables.guess(found, given)
        return self._refine(kind, {kind: place}, guess, given, data, lambda: found.remarks)

    def _portal_at(self, site: str, given: dict[str, Any]) -> Finding | None:
        """Return the finding for a site's catalog; None if it has none that answers."""
        # A run looks at /data.json only if the others are absent. Here any failure leads there.
        for address in (site, urljoin(site, "/data.json")):
            try:
                return self._probe_portal(address, given)
            except BrokenListing:
                raise
            except FetchError as error:
                SeedLog("probe").info("it is not read as a portal: %s", error)
        return None

    def _probe_portal(self, place: str, given: dict[str, Any]) -> Finding:
        async def fetch(run: Run) -> tuple[Any, Remarks]:
            return await source.fetch(place, run), run.remarks

        settings = {"portal": place} | given
        seed, source = self._declare("portal", settings)
        data, remarks = fetch_once(seed, fetch, self._secrets, self._now)
        finding = self._measure("portal", settings, lambda source: data)
        finding.warnings += _sentences(remarks)
        return finding

    def _probe_files(self, place: str, given: dict[str, Any]) -> Finding:
        seed, source = self._declare("files", {"files": place} | given)
        fetch = partial(files.listing_and_remarks, source, place)
        listing, remarks = fetch_once(seed, fetch, self._secrets, self._now)
        guess, data = files.guess(listing, given), partial(FilesSource.items, listing=listing)
        found = self._refine("files", {"files": place}, guess, given, data, lambda: remarks)
        found.warnings += files.disagreements(guess, found.newest, found.others)
        return found

    def _probe_query_or_command(self, kind: str, place: Any, given: dict[str, Any]) -> Finding:
        def data(source: Source) -> Any:
            return fetch_once(seed, lambda run: source.fetch(place, run), self._secrets, self._now)

        seed, source = self._declare(kind, {kind: place} | given)
        if kind == "command":
            document = data(source)
            guess = documents.guess(document, given)
            return self._refine(kind, {kind: place}, guess, given, lambda source: document)
        guess = Guess({})
        if "date" not in given:
            source.keep_data = True
            guess = tables.guess_column(data(source)["rows"])
        return self._refine(kind, {kind: place}, guess, given, data)

    def _refine(
        self,
        kind: str,
        place: dict[str, Any],
        guess: Guess,
        given: dict[str, Any],
        data: Any,
        remarks: Callable[[], Remarks] = Remarks,
    ) -> Finding:
        """Return the finding for a guess, improved by trying its alternatives on the data.

        `data` is a function that returns the data as a given source reads it, and `remarks` one
        that returns what the reader last noticed.
        """
        if self._undated:
            guess = Guess(
                {n: v for n, v in guess.settings.items() if n in ("items", "sheet", "ignore")}
            )

        def measure(**changes: Any) -> Finding:
            found = self._measure(kind, place | guess.settings | given | changes, data)
            found.warnings += _sentences(remarks())
            return found

        finding = measure()
        doubts, warnings = list(guess.doubts), []
        if isinstance(guess, documents.DocumentGuess):
            doubts += _disagreements(finding, guess.rivals, measure)
            warnings = guess.warnings
        changes: dict[str, Any] = {}
        if finding.records < _MAX_ROWS_TO_KEEP:  # each try reads the whole table again
            for value in guess.other_values:
                other = measure(value=value)
                if sum(release > (finding.newest or 0) for release in other.releases) > 3:
                    finding, changes = other, {"value": value}
        period = implied_period(finding.releases, finding.unit)
        if period == "month" and are_monthly_loads(finding.releases, finding.written):
            period = None
        if period and "period" not in given:
            changes["period"] = period
            finding = measure(**changes)
        if guess.items_with_values:
            narrow = measure(**changes, items=guess.items_with_values)
            if narrow.newest and narrow.newest != finding.newest:
                finding = narrow
        if kind == "table" and not (finding.records or "date" in finding.settings):
            raise FetchError("it is no feed, no JSON and no table with rows")
        for date in guess.other_dates:
            finding.others.append((date, measure(**changes, date=date).newest))
        if kind == "table" and finding.records > _MAX_ROWS_TO_KEEP:
            finding.settings["keep_data"] = False
        if finding.records and finding.newest is None and "date" in guess.settings.keys() - given:
            date = guess.settings["date"]
            ways = "give another --date, its --timezone, or --no-date"
            doubts.append(f"{date} gives no usable date; {ways}.")
        finding.doubts = doubts
        finding.warnings += warnings
        return finding

    def _measure(self, kind: str, settings: dict[str, Any], read: Any) -> Finding:
        """Return the counts and dates that the source gives under exactly these settings."""
        seed, source = self._declare(kind, settings)
        data = read(source)
        finding = Finding(kind, settings, seed, source.count(source.public(data)))
        if source.has_dates:
            column, dates = DateColumn(seed.date_parser, self._now), list(dated(source.dates(data)))
            column.extend(dates)
            finding.written = [date.value for date in (*dates[:10], *dates[-10:])]
            readings = [reading for reading in column.readings({}).values() if reading.newest]
            finding.newest = max((reading.newest or 0 for reading in readings), default=None)
            finding.oldest = min((reading.oldest or 0 for reading in readings), default=None)
            finding.releases, finding.unit = column.latest(RECENT_RELEASES), column.newest_unit()
            finding.warnings += [*column.warnings(), *_future_dates(column, source)]
            finding.dated = data["dated"] if isinstance(source, RowSource) else column.usable()
        return finding

    def _declare(self, kind: str, settings: dict[str, Any]) -> tuple[Seed, Source]:
        """Return the seed and the source for these settings, checked as in the file."""
        table = settings | {"keep_data": False}
        (seed,) = self._reader.read({"probe": {s: table[s] for s in table if s != "group_by"}})
        folder = self._folder if kind == "command" else Path()
        return seed, SOURCES[kind](Declaration("probe", table), folder)


def _sentences(remarks: Remarks) -> list[str]:
    if remarks.doubt is None:
        return remarks.warnings
    return [*remarks.warnings, f"The newest date here may not be the publisher's: {remarks.doubt}."]


def _future_dates(column: DateColumn, source: Source) -> list[str]:
    """Return a warning if dates are left out for lying ahead, as a forecast's do."""
    if not (number := column.left_out()["in the future"]):
        return []
    at_least = "at least " if source.samples_dates and number >= KEPT_DATES else ""
    return [
        f"It has {at_least}{counted(number, 'date')} in the future; only past dates make it fresh."
        " For local times without a zone, give --timezone."
    ]


def _disagreements(
    finding: Finding, rivals: list[dict[str, str]], measure: Callable[..., Finding]
) -> list[str]:
    """Return a doubt that lists the candidates, if any rival gives another newest date."""
    if any("items" in rival for rival in rivals):  # the whole document needs a name to be chosen
        finding = replace(finding, settings={"items": "@"} | finding.settings)
    choices = []
    for rival in rivals:
        try:
            other = measure(**rival)
        except (ConfigError, FetchError) as error:
            choices.append(f"{_flags(finding.settings | rival)} cannot be read ({error})")
            continue
        if other.newest and abs(other.newest - (finding.newest or 0)) > _SAME_DATE_MS:
            choices.append(_choice(other))
    if not choices:
        return []
    return [f"Several dates are as likely; choose one: {'; '.join([_choice(finding), *choices])}."]


def _choice(finding: Finding) -> str:
    newest = iso(finding.newest) if finding.newest else "no usable date"
    return f"{_flags(finding.settings)} gives {newest}"


def _flags(settings: dict[str, Any]) -> str:
    names = [name for name in ("items", "date") if name in settings]
    return " ".join(f"--{name} {shlex.quote(settings[name])}" for name in names)
