"""Working out what a source is, and how to read it. This is the only place that guesses."""

import math
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from bestbefore.config.seeds import SOURCES, SeedReader
from bestbefore.core.declaration import Declaration
from bestbefore.core.download import Download
from bestbefore.core.rhythm import RECENT_RELEASES
from bestbefore.core.seed import Seed
from bestbefore.dates.column import Column
from bestbefore.errors import FetchError
from bestbefore.probe import documents, tables
from bestbefore.probe.fields import Guess, implied_period
from bestbefore.probe.kinds import feed_link, kind_of
from bestbefore.runner.fetching import fetch_once
from bestbefore.runtime.secrets import Secrets
from bestbefore.sources.download import download, is_url
from bestbefore.sources.rows import RowSource
from bestbefore.sources.source import FileSource, Source

_MAX_ROWS_TO_KEEP = 100_000  # past it, `add` writes keep_data = false


@dataclass
class Finding:
    """What a probe found. Times are epoch ms.

    `settings` is the seed's table, without budgets. `releases` are the latest distinct dates,
    oldest first. `others` pairs each other candidate for `date` with the newest date it gives.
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
    others: list[tuple[Any, int | None]] = field(default_factory=list)


class Probe:
    """Looks at sources. `folder` is where a command runs, and `now` is in epoch ms."""

    def __init__(self, secrets: Secrets, mirror: str | None, folder: Path, now: int) -> None:
        self._secrets = secrets
        self._reader = SeedReader(Path(), secrets, mirror)
        self._folder = folder
        self._now = now

    def look(self, place: Any, kind: str | None, given: dict[str, Any]) -> Finding:
        """Return what a source holds, guessing the settings that are not `given`.

        A web page is followed to the feed that it links to.
        """
        kind = kind or ("sql" if "query" in given or _is_database(place) else None)
        if kind in ("sql", "command"):
            return self._probe_query_or_command(kind, place, given)
        found = self._download(place, given)
        with found.file:
            kind = kind or kind_of(found)
            if kind != "page":
                return self._probe_file(kind, place, given, found)
            link = feed_link(found)
        if is_url(link := urljoin(place, link)):  # a page may name no file of ours
            if urljoin(link, "/") != urljoin(place, "/"):  # and gets no credential sent elsewhere
                given = {name: value for name, value in given.items() if name != "headers"}
            return self.look(link.replace("${", "%24%7B"), "feed", given)
        raise FetchError("the page's feed link is no http(s) URL")

    def _download(self, place: str, given: dict[str, Any]) -> Download:
        settings = {name: v for name, v in given.items() if name in ("headers", "timeout")}
        seed, source = self._declare("feed", {"feed": place} | settings)
        fetch = partial(download, place, source.folder, source.headers)
        found: Download = fetch_once(seed, fetch, self._secrets, self._now)
        return found

    def _probe_file(self, kind: str, place: str, given: dict[str, Any], found: Download) -> Finding:
        def data(source: Source) -> Any:
            assert isinstance(source, FileSource)
            found.file.seek(0)
            return source.read(found, self._now, math.inf)

        guess = Guess({})
        if kind == "json":
            guess = documents.guess(data(self._declare(kind, {kind: place})[1]), given)
        elif kind == "table":
            guess = tables.guess(found, given)
        return self._refine(kind, {kind: place}, guess, given, data)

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
        self, kind: str, place: dict[str, Any], guess: Guess, given: dict[str, Any], data: Any
    ) -> Finding:
        """Return the finding for a guess, improved by trying its alternatives on the data.

        `data` is a function that returns the data as a given source reads it.
        """

        def measure(**changes: Any) -> Finding:
            return self._measure(kind, place | guess.settings | given | changes, data)

        finding = measure()
        changes: dict[str, Any] = {}
        if finding.records < _MAX_ROWS_TO_KEEP:  # each try reads the whole table again
            for value in guess.other_values:
                other = measure(value=value)
                if sum(release > (finding.newest or 0) for release in other.releases) > 3:
                    finding, changes = other, {"value": value}
        if "period" not in given and (period := implied_period(finding.releases, finding.unit)):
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
        return finding

    def _measure(self, kind: str, settings: dict[str, Any], read: Any) -> Finding:
        """Return the counts and dates that the source gives under exactly these settings."""
        seed, source = self._declare(kind, settings)
        data = read(source)
        finding = Finding(kind, settings, seed, source.count(source.public(data)))
        if source.has_dates:
            column, dates = Column(seed.date_parser, self._now), list(source.dates(data))
            column.extend(dates)
            readings = [reading for reading in column.readings({}).values() if reading.newest]
            finding.newest = max((reading.newest or 0 for reading in readings), default=None)
            finding.oldest = min((reading.oldest or 0 for reading in readings), default=None)
            finding.releases, finding.unit = column.latest(RECENT_RELEASES), column.newest_unit()
            finding.dated = data["dated"] if isinstance(source, RowSource) else column.usable()
        return finding

    def _declare(self, kind: str, settings: dict[str, Any]) -> tuple[Seed, Source]:
        """Return the seed and the source for these settings, checked as in the file."""
        table = settings | {"keep_data": False}
        (seed,) = self._reader.read({"probe": {s: table[s] for s in table if s != "group_by"}})
        folder = self._folder if kind == "command" else Path()
        return seed, SOURCES[kind](Declaration("probe", table), folder)


def _is_database(place: str) -> bool:
    return "://" in place and not is_url(place) and "${" not in place.partition("://")[0]
