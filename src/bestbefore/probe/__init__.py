"""Working out what a source is, and how to read it. This is the only place that guesses."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from bestbefore.data.content import Content
from bestbefore.data.dataset import Dataset
from bestbefore.data.date_column import BEFORE_1970, WHOLE, DateColumn
from bestbefore.data.series import RowSettings, SeriesTable
from bestbefore.dates.moments import DAY, HOUR, from_ms, iso, zone
from bestbefore.dates.words import counted
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import Download, Remarks
from bestbefore.fetch.download import is_url
from bestbefore.fetch.paging import likely_paging
from bestbefore.fetch.request import REQUEST_SETTINGS
from bestbefore.fetch.run import Run, fetch_once
from bestbefore.model.rhythm import RECENT_RELEASES
from bestbefore.model.seed import Origin, Seed, seed_with
from bestbefore.probe import documents, files, html, kinds, series, tables, xml
from bestbefore.probe.fields import Guess, are_monthly_loads, flags_for, implied_period
from bestbefore.runtime.logs import SeedLog
from bestbefore.runtime.secrets import Secrets
from bestbefore.sources.files import FilesSource
from bestbefore.sources.json import JsonReader
from bestbefore.sources.portal.catalogs import BrokenListing
from bestbefore.sources.source import FileSource, Source

_DOWNLOAD_SETTINGS = ("timeout", "timezone", "encoding", *REQUEST_SETTINGS)
_MOST_ROWS_LOOKED_AT = 1_000_000  # which are then held in memory
_WIDEST_ZONE_MS = 14 * HOUR
_SAME_DATE_MS = DAY  # candidates closer than this may be one date, with and without its time


Read = Callable[[Any], tuple[Content, Remarks]]
"""Returns what a source makes of the answer that is being probed, and what it noticed."""


@dataclass
class Survey:
    """What a probe found. Times are epoch ms.

    `settings` is the seed's table, without budgets. `releases` are the latest distinct dates,
    oldest first. `others` pairs each other candidate for `date` with the newest date it gives.
    `doubts` are sentences that ask for a flag; `warnings` are sentences that ask for nothing.
    """

    kind: str
    settings: dict[str, Any]
    seed: Seed
    records: int = 0
    has_more: bool = False  # that may be newer, on pages that were not read
    dated: int = 0
    newest: int | None = None
    oldest: int | None = None
    ahead_ms: int | None = None  # how far its dates reach into the future, if that is their point
    unit: str | None = None  # what its newest date stands for
    releases: list[int] = field(default_factory=list)
    written: list[object] = field(default_factory=list)  # a few dates, as the source gives them
    others: list[tuple[Any, int | None]] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    table: SeriesTable | None = None  # its rows, where they were asked for


@dataclass
class Probe:
    """Looks at sources. `folder` is where a command runs, and `now` is in epoch ms.

    With `undated`, no date is looked for.
    """

    secrets: Secrets
    mirror: str | None
    folder: Path
    now: int
    undated: bool = False

    def look(self, place: Any, kind: str | None, given: dict[str, Any]) -> Survey:
        """Return what a source holds, guessing the settings that are not `given`.

        A web page is followed to the feed that it links to.
        """
        if kind == "files" or (not kind and files.is_place_of_files(place)):
            return self._probe_files(place, given)
        kind = kind or ("sql" if "query" in given else None)
        if kind in ("sql", "command"):
            return self._probe_query_or_command(kind, place, given)
        kinds.check_address(place)
        if kind == "portal" or (not kind and "filter" in given):
            return self._probe_portal(place, given)
        place, given = self._with_today(place, given)
        may_be_portal = not (kind or self.undated) and kinds.may_be_meant(given)
        try:
            found = self._download(place, given)
        except FetchError as error:
            has_no_home_page = may_be_portal and error.status == 404 and kinds.is_site(place)
            if has_no_home_page and (portal := self._portal_at(place, given)):
                return portal
            raise
        with found.file:
            if not kind and files.lists_files(found):
                return self._probe_files(place, given)
            kind = kind or kinds.kind_of(found)
            if may_be_portal and kind == "json" and kinds.is_portal_listing(found):
                return self._probe_portal(place, given)
            may_be_portal &= kind == "page" and kinds.may_be_home_page(found, place)
            if may_be_portal and (portal := self._portal_at(place, given)):
                return portal
            if kind == "page" and (self.undated or html.is_read_itself(found, place, given)):
                kind = "html"
            if kind != "page":
                first_page = {n: v for n, v in given.items() if n not in ("pages", "max_pages")}
                survey = self._probe_file(kind, place, first_page, found)
                return self._with_pages(survey, given, found)
            link = kinds.feed_link(found).replace("{", "%7B")  # a page's braces are never filled in
        if is_url(link := urljoin(place, link)):  # a page may name no file of ours
            if urljoin(link, "/") != urljoin(place, "/"):  # and gets no credential sent elsewhere
                given = {n: v for n, v in given.items() if n not in ("headers", "oauth")}
            given = {n: v for n, v in given.items() if n not in ("body", "method", "look_back")}
            return self.look(link.replace("${", "%24%7B"), "feed", given)
        raise FetchError("the page's feed link is no http(s) URL")

    def _with_today(self, place: str, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """Return the URL and the settings that will ask for each run's own day."""
        today = from_ms(self.now).astimezone(zone(given.get("timezone", "UTC"))).date()
        if not is_url(place) or (dated := kinds.with_today(place, today)) == place:
            return place, given
        return dated, {"look_back": kinds.LOOK_BACK_DAYS} | given

    def _with_pages(self, first: Survey, given: dict[str, Any], found: Download) -> Survey:
        """Return the survey for all pages, if `pages` is given or the first may not do."""

        def measure(settings: dict[str, Any]) -> Survey:
            of_one_page = {"row_key", "group_by", "missing"} - given.keys()
            own = {name: v for name, v in first.settings.items() if name not in of_one_page}
            whole = self._measure(first.kind, own | settings, self._fetched, with_rows=True)
            whole.doubts = first.doubts
            return self._with_series(whole, self._fetched)

        limits = {name: v for name, v in given.items() if name in {"pages", "max_pages"}}
        if "pages" in given:
            return measure(limits)
        if first.kind != "json" or not first.has_more:
            return first
        document = self._source("json", first.settings).read(found).document
        if not (pages := likely_paging(document, found.headers)):
            return first
        try:
            return measure({"pages": pages, **limits})
        except FetchError as error:
            first.warnings.append(f"The other pages could not be read ({error}); try --pages.")
            return first

    def _once(self, source: Any, fetch: Callable[[Any, Run], Any]) -> tuple[Any, Remarks]:
        """Return what one of a source's methods gives for its place, and the run's remarks."""

        async def fetched(run: Run) -> tuple[Any, Remarks]:
            return await fetch(source.places[""], run), run.remarks

        return fetch_once(source.seed, fetched, self.secrets, self.now)

    def _fetched(self, source: Any) -> tuple[Content, Remarks]:
        return self._once(source, source.fetch)

    def _content(self, source: Source, dataset: Dataset) -> Content:
        return source.reader(self.now, math.inf).add(dataset).content()

    def _download(self, place: str, given: dict[str, Any]) -> Download:
        settings = {name: v for name, v in given.items() if name in _DOWNLOAD_SETTINGS}
        source = self._source("feed", {"feed": place} | settings)
        found: Download = self._once(source, source.download)[0]
        return found

    def _probe_file(self, kind: str, place: str, given: dict[str, Any], found: Download) -> Survey:
        def read(source: FileSource) -> tuple[Content, Remarks]:
            own = replace(found, remarks=Remarks(), encoding=source.given.get("encoding"))
            own.file.seek(0)
            return source.content_of(own, source.reader(self.now, math.inf)), own.remarks

        guess = Guess({})
        if kind == "feed" and self.undated:
            raise ConfigError("a feed is always read with its dates; leave out --no-date")
        if kind == "json":
            guess = documents.guess(self._source(kind, {kind: place}).read(found).document, given)
        elif kind == "xml":
            guess = xml.guess(found, given)
        elif kind == "html":
            guess = html.guess(found, given, self.now, is_undated=self.undated)
        elif kind == "table":
            guess = tables.guess(found, given)
        return self._refine(kind, {kind: place}, guess, given, read)

    def _portal_at(self, site: str, given: dict[str, Any]) -> Survey | None:
        """Return the survey for a site's catalog; None if it has none that answers."""
        # A run looks at /data.json only if the others are absent. Here any failure leads there.
        for address in (site, urljoin(site, "/data.json")):
            try:
                return self._probe_portal(address, given)
            except BrokenListing:
                raise
            except FetchError as error:
                SeedLog("probe").info("it is not read as a portal: %s", error)
        return None

    def _probe_portal(self, place: str, given: dict[str, Any]) -> Survey:
        return self._measure("portal", {"portal": place} | given, self._fetched)

    def _probe_files(self, place: str, given: dict[str, Any]) -> Survey:
        def read(source: FilesSource) -> tuple[Content, Remarks]:
            return self._content(source, source.dataset_of(listing)), remarks

        source = self._source("files", {"files": place} | given)
        listing, remarks = self._once(source, source.listing)
        guess = files.guess(listing, given)
        found = self._refine("files", {"files": place}, guess, given, read)
        found.warnings += files.disagreements(guess, found.newest, found.others)
        return found

    def _probe_query_or_command(self, kind: str, place: Any, given: dict[str, Any]) -> Survey:
        def read_output(source: Source) -> tuple[Content, Remarks]:
            return self._content(source, JsonReader(source).dataset_of(output.document)), remarks

        if kind == "command":
            source = self._source(kind, {kind: place} | given)
            output, remarks = self._once(source, source.load)
            guess = documents.guess(output.document, given)
            return self._refine(kind, {kind: place}, guess, given, read_output)
        guess = Guess({})
        if "date" not in given:
            source = self._source(kind, {kind: place} | given | {"keep_data": True})
            guess = tables.guess_column(self._fetched(source)[0].data)
        return self._refine(kind, {kind: place}, guess, given, self._fetched)

    def _refine(
        self, kind: str, place: dict[str, Any], guess: Guess, given: dict[str, Any], read: Read
    ) -> Survey:
        """Return the survey for a guess, improved by trying its alternatives on the data."""
        if self.undated:
            kept = {n: v for n, v in guess.settings.items() if n in ("items", "sheet", "ignore")}
            guess = Guess(kept)

        def measure(**changes: Any) -> Survey:
            return self._measure(kind, place | guess.settings | given | changes, read)

        survey = measure()
        doubts = [*guess.doubts, *_disagreements(survey, guess.rivals, measure)]
        changes: dict[str, Any] = {}
        period = implied_period(survey.releases, survey.unit)
        if period == "month" and are_monthly_loads(survey.releases, survey.written):
            period = None
        if period and "period" not in given:
            changes["period"] = period
            survey = measure(**changes)
        if guess.items_with_values:
            narrow = measure(**changes, items=guess.items_with_values)
            if narrow.newest and narrow.newest != survey.newest:
                survey = narrow
        if kind == "table" and not (survey.records or "date" in survey.settings):
            raise FetchError("it is no feed, no JSON and no table with rows")
        if survey.records and kind not in ("feed", "files"):
            survey = self._with_series(survey, read)
        for date in guess.other_dates:
            survey.others.append((date, measure(**changes, date=date).newest))
        is_dated = survey.newest or survey.ahead_ms
        if survey.records and not is_dated and "date" in guess.settings.keys() - given:
            date = guess.settings["date"]
            ways = "give another --date, its --timezone, or --no-date"
            doubts.append(f"{date} gives no usable date; {ways}.")
        survey.doubts = doubts
        survey.warnings += guess.warnings
        return survey

    def _with_series(self, survey: Survey, read: Read) -> Survey:
        """Return the survey with the settings that follow from its rows."""
        kind, settings = survey.kind, survey.settings
        if survey.table is None and survey.records <= _MOST_ROWS_LOOKED_AT:
            survey = self._measure(kind, settings, read, with_rows=True)
        if survey.table and (missing := series.stand_ins(survey.table)):
            survey = self._measure(kind, settings | {"missing": missing}, read, with_rows=True)
        if (table := survey.table) is None:
            return survey
        assert survey.seed.source
        if kind != "sql" and (key := series.row_key(table, survey.seed.source.has_dates)):
            survey.settings["row_key"] = key
        if "group_by" in settings or survey.ahead_ms or not survey.newest:
            return survey
        name = series.group_by(table, survey.newest) or ""
        for path in (name, f'"{name}"', f"@{name}", name.replace(".", "/")) if name else ():
            with suppress(ConfigError, FetchError):  # each kind has its own way to name a column
                self._measure(kind, survey.settings | {"group_by": path}, read)
                survey.settings["group_by"] = path
                break
        return survey

    def _measure(
        self, kind: str, settings: dict[str, Any], read: Read, *, with_rows: bool = False
    ) -> Survey:
        """Return the counts and dates that the source gives under exactly these settings."""
        source = self._source(kind, settings)
        source.rules = replace(source.rules, collects_rows=with_rows)
        content, remarks = read(source)
        survey = Survey(kind, settings, source.seed, content.records, bool(remarks.doubt))
        column, doubt = content.dates, content.doubt or remarks.doubt
        if remarks.detected_encoding:
            survey.settings["encoding"] = remarks.detected_encoding
        if source.has_dates:
            readings = [reading for reading in column.readings({}).values() if reading.newest]
            survey.newest = max((reading.newest or 0 for reading in readings), default=None)
            survey.oldest = min((reading.oldest or 0 for reading in readings), default=None)
            survey.releases, survey.unit = column.latest(RECENT_RELEASES), column.newest_unit()
            survey.written = [*(ends := content.end_dates())[:10], *ends[-10:]]
            survey.ahead_ms = (
                None if kind in ("feed", "files", "portal") else self._ahead_ms(column)
            )
            survey.warnings += [*column.warnings(), *_future_dates(column)]
            survey.dated = min(column.usable() + column.left_out()[BEFORE_1970], content.records)
        if with_rows and (rows := content.rows(WHOLE)) and rows.count and rows.columns:
            seed = source.seed
            survey.table = SeriesTable(rows, RowSettings(seed.date_parser, (), seed.missing))
        survey.warnings += remarks.warnings
        if doubt:
            survey.warnings.append(f"The newest date here may not be the publisher's: {doubt}.")
        return survey

    def _ahead_ms(self, column: DateColumn) -> int | None:
        """Return how far dates lie ahead, unless a typing error or a zone explains that."""
        future, past = column.left_out()["in the future"], column.usable()
        ahead_ms = (column.profile(0, column.day_first).furthest or 0) - self.now
        is_usual = not past or (future >= 3 and 20 * future >= past)
        return ahead_ms if future and is_usual and ahead_ms > _WIDEST_ZONE_MS else None

    def _source(self, kind: str, settings: dict[str, Any]) -> Any:
        """Return the source for these settings, checked as in the file. It keeps no rows."""
        budget = {"max_part_age": "1d"} if "group_by" in settings and "date" in settings else {}
        own = {name: v for name, v in settings.items() if budget or name != "group_by"}
        origin = Origin(self.folder if kind == "command" else Path(), self.mirror)
        return seed_with(origin, "probe", {"keep_data": False} | own | budget).source


def _future_dates(column: DateColumn) -> list[str]:
    """Return a warning if dates are left out for lying ahead, as a forecast's do."""
    if not (number := column.left_out()["in the future"]):
        return []
    return [
        f"It has {counted(number, 'date')} in the future; only past dates make it fresh."
        " For local times without a zone, give --timezone."
    ]


def _disagreements(
    survey: Survey, rivals: list[dict[str, str]], measure: Callable[..., Survey]
) -> list[str]:
    """Return a doubt that lists the candidates, if any rival gives another newest date."""
    if any("items" in rival for rival in rivals):  # the whole document needs a name to be chosen
        survey = replace(survey, settings={"items": "@"} | survey.settings)
    choices = []
    for rival in rivals:
        try:
            other = measure(**rival)
        except (ConfigError, FetchError) as error:
            choices.append(f"{flags_for(survey.settings | rival)} cannot be read ({error})")
            continue
        if other.newest and abs(other.newest - (survey.newest or 0)) > _SAME_DATE_MS:
            choices.append(_choice(other))
    if not choices:
        return []
    return [f"Several dates are as likely; choose one: {'; '.join([_choice(survey), *choices])}."]


def _choice(survey: Survey) -> str:
    newest = iso(survey.newest) if survey.newest else "no usable date"
    return f"{flags_for(survey.settings)} gives {newest}"
