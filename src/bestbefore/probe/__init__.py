"""Working out what a source is, and how to read it. This is the only place that guesses."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from bestbefore.data.cells import TITLE_COLUMN
from bestbefore.data.content import Content
from bestbefore.data.dataset import Dataset
from bestbefore.data.date_column import BEFORE_1970, WHOLE, DateColumn
from bestbefore.data.series import RowSettings, SeriesTable
from bestbefore.dates.moments import from_ms, zone
from bestbefore.dates.periods import WIDEST_ZONE_MS
from bestbefore.dates.words import counted
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import Download, Remarks
from bestbefore.fetch.download import is_url
from bestbefore.fetch.paging import likely_paging
from bestbefore.fetch.request import REQUEST_SETTINGS
from bestbefore.fetch.run import Run, fetch_once
from bestbefore.model.rhythm import RECENT_RELEASES
from bestbefore.model.seed import Origin, seed_with
from bestbefore.probe import documents, files, html, kinds, tables, xml
from bestbefore.probe.candidates import Candidate, Choice
from bestbefore.probe.guesser import choices_in
from bestbefore.probe.survey import Survey
from bestbefore.probe.trials import Trials
from bestbefore.runtime.logs import SeedLog
from bestbefore.runtime.secrets import Secrets
from bestbefore.sources.files import FilesSource
from bestbefore.sources.json import JsonReader
from bestbefore.sources.portal.catalogs import BrokenListing
from bestbefore.sources.source import FileSource, Source

_DOWNLOAD_SETTINGS = ("timeout", "timezone", "encoding", *REQUEST_SETTINGS)
_NO_DATE = "No date was found. If it has one, give --date, and --date-format if it is unusual."

PASSED_OVER_A_TABLE = "This is the feed that the page links to. For its table, give --kind table."

Read = Callable[[Any], tuple[Content, Remarks]]
"""Returns what a source makes of the answer that is being probed, and what it noticed."""


@dataclass
class Probe:
    """Looks at sources. `folder` is where a command runs, and `now` is in epoch ms.

    With `undated`, no date is looked for. `ask` may settle a doubt with one of its choices.
    """

    secrets: Secrets
    mirror: str | None
    folder: Path
    now: int
    undated: bool = False
    ask: Callable[[Survey], Choice | None] | None = None
    public_only: bool = False  # as in `Origin`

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
            if kind != "page" or self.undated or html.is_read_itself(found, place, given):
                first_page = {n: v for n, v in given.items() if n not in ("pages", "max_pages")}
                survey = self._probe_file(kind, place, first_page, found)
                return self._with_pages(survey, given, found)
            link = kinds.feed_link(found).replace("{", "%7B")  # a page's braces are never filled in
            has_figures = html.has_a_table_of_figures(found)
        if is_url(link := urljoin(place, link)):  # a page may name no file of ours
            if urljoin(link, "/") != urljoin(place, "/"):  # and gets no credential sent elsewhere
                given = {n: v for n, v in given.items() if n not in ("headers", "oauth")}
            given = {n: v for n, v in given.items() if n not in ("body", "method", "look_back")}
            survey = self.look(link.replace("${", "%24%7B"), "feed", given)
            survey.warnings += [PASSED_OVER_A_TABLE] * has_figures
            return survey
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
            trials = self._trials(first.kind, own[first.kind], given, self._fetched)
            return replace(trials.completed(whole), reasons=first.reasons, choices=first.choices)

        limits = {name: v for name, v in given.items() if name in {"pages", "max_pages"}}
        if "pages" in given:
            return measure(limits)
        if first.kind != "json" or not (first.has_more and is_url(first.settings["json"])):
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

        if kind == "feed":
            if self.undated:
                raise ConfigError("a feed is always read with its dates; leave out --no-date")
            return self._trials(kind, place, given, read).undated([])
        if kind == "json":
            document = self._source(kind, {kind: place}).read(found).document
            listed = documents.candidates(document, given)
        elif kind == "xml":
            listed = xml.candidates(found, given)
        elif kind == "table":
            listed = tables.candidates(found, given, of_page=kinds.holds_a_page(found))
        else:
            with_tables = kind == "page" and "items" not in given
            kind, listed = "html", html.candidates(found, given, with_tables=with_tables)
        survey = self._dated(kind, place, listed, given, read)
        if (
            survey.kind == "table"
            and not survey.records
            and survey.settings.get("date") in (None, TITLE_COLUMN)
        ):
            raise FetchError("it is no feed, no JSON and no table with rows")
        if kind == "html" and kinds.feed_link(found):
            survey.warnings.append("The page links to a feed; to watch that instead, give its URL.")
        return survey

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
        trials = self._trials("files", place, given, read)
        choices = [] if self.undated or "date" in given else files.choices(listing, given)
        found = trials.dated(choices) if choices else trials.undated([])
        found.warnings += files.disagreements(found.choices)
        return found

    def _probe_query_or_command(self, kind: str, place: Any, given: dict[str, Any]) -> Survey:
        def read_output(source: Source) -> tuple[Content, Remarks]:
            return self._content(source, JsonReader(source).dataset_of(output.document)), remarks

        if kind == "command":
            source = self._source(kind, {kind: place} | given)
            output, remarks = self._once(source, source.load)
            listed = documents.candidates(output.document, given)
            return self._dated(kind, place, listed, given, read_output)
        rows = []
        if "date" not in given:
            source = self._source(kind, {kind: place} | given | {"keep_data": True})
            rows = self._fetched(source)[0].data
        result = documents.of_items("", rows)
        result.columns = [
            one._replace(name=one.words[0]) for one in result.columns if not one.words[1:]
        ]
        return self._dated(kind, place, [result], given, self._fetched)

    def _trials(self, kind: str, place: Any, given: dict[str, Any], read: Read) -> Trials:
        def measure(settings: dict[str, Any], with_rows: bool) -> Survey:
            own = {name: v for name, v in settings.items() if name != "kind"}
            is_table = "table" in settings or settings.get("kind") == "table"  # perhaps of a page
            own_kind = "table" if is_table else kind
            return self._measure(own_kind, {own_kind: place} | own, read, with_rows=with_rows)

        return Trials(measure, given, self.now)

    def _dated(
        self, kind: str, place: Any, listed: list[Candidate], given: dict[str, Any], read: Read
    ) -> Survey:
        """Return the survey for the likeliest date; or, in a doubt, for the one that is chosen."""
        trials = self._trials(kind, place, given, read)
        if self.undated:
            return trials.undated(listed)
        if choices := choices_in(listed, given, self.now):
            survey = trials.dated(choices)
        else:
            survey = trials.undated(listed)
            survey.reasons = [_NO_DATE] if survey.records else []
            survey.choices = [Choice({})]
        if not (survey.reasons and self.ask and (choice := self.ask(survey))):
            return survey
        if not choice.is_dated:
            return trials.undated(listed)
        survey = self._trials(kind, place, choice.settings | given, read).dated([choice])
        survey.reasons = []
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
        return ahead_ms if future and is_usual and ahead_ms > WIDEST_ZONE_MS else None

    def _source(self, kind: str, settings: dict[str, Any]) -> Any:
        """Return the source for these settings, checked as in the file. It keeps no rows."""
        budget = {"max_part_age": "1d"} if "group_by" in settings and "date" in settings else {}
        own = {name: v for name, v in settings.items() if budget or name != "group_by"}
        folder = self.folder if kind == "command" else Path()
        origin = Origin(folder, self.mirror, public_only=self.public_only)
        return seed_with(origin, "probe", {"keep_data": False} | own | budget).source


def _future_dates(column: DateColumn) -> list[str]:
    """Return a warning if dates are left out for lying ahead, as a forecast's do."""
    if not (number := column.left_out()["in the future"]):
        return []
    return [
        f"It has {counted(number, 'date')} in the future; only past dates make it fresh."
        " For local times without a zone, give --timezone."
    ]
