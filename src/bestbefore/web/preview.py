"""What a seed's page shows of its data: the newest rows, and a plot with any held version in it."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

from bestbefore.dates.moments import MINUTE
from bestbefore.engine import recall
from bestbefore.errors import DamagedValue, FetchError, Unusable
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import describe
from bestbefore.store.store import Store
from bestbefore.store.versions import Unpacked, Versions
from bestbefore.verdict.broken_releases import BrokenRelease, in_words
from bestbefore.verdict.judge import Facts
from bestbefore.web import views
from bestbefore.web.site import Site

if TYPE_CHECKING:
    from bestbefore.data.excerpt import NewestRows
    from bestbefore.data.series import SeriesTable
    from bestbefore.web.figure_plot import FigurePlot, Offer

SHOWN_ROWS, SHOWN_COLUMNS = 10, 10
_PARAMETERS = "of", "figure", "series", "dates"
_WAIT_SECONDS = 2  # a large table must not hold up the verdict


class Preview(NamedTuple):
    """`problem` says why something is missing from it."""

    problem: str = ""
    part: "Offer | None" = None
    rows: "NewestRows | None" = None
    plot: "FigurePlot | None" = None
    held: int = 0  # the version whose line is the plot's second


def preview_of(
    site: Site, seed: Seed, facts: Facts, held: list[BrokenRelease], query: Mapping[str, str]
) -> Preview:
    """Return the preview of a seed that has data, for the part, figure and series in a query."""
    asked = {name: query[name] for name in _PARAMETERS if query.get(name)}
    store, now, record = site.config.store, site.server.now(), facts.record
    newest = facts.meta.newest_item_at if facts.meta else None
    # Another program may change its data without a word.
    copy = facts.etag or (facts.meta and facts.meta.fetched_at, now // MINUTE)
    versions = record and record.served, *(one.findings.version for one in held)
    key = seed.key, seed.fingerprint(), copy, versions, newest, *asked.items()
    make = partial(_preview, seed, store, held, asked, newest or now)
    try:
        return site.previews.get(key, make, _WAIT_SECONDS)
    except TimeoutError:
        return Preview("Its rows are being read, and will be here in a moment.")


def _preview(
    seed: Seed, store: Store, held: list[BrokenRelease], asked: dict[str, str], until: int
) -> Preview:
    from bestbefore.data.excerpt import newest_rows
    from bestbefore.web.figure_plot import Offer, figure_plot, rows_of_series

    versions = recall.versions_of(seed, store)
    try:
        parts, part, table = _served(
            seed, store, versions, asked.get("of", held[0].part if held else "")
        )
    except (FetchError, Unusable, DamagedValue) as error:
        return Preview(f"Its rows cannot be shown: {describe(error)}.")
    tables, number, hint, problem = [table], 0, "", ""
    if release := next((one for one in held if one.part in (part, "")), None):
        try:
            kept = versions.unpacked(versions.numbered(release.findings.version))
            _, own_part, own = _of_version(seed, kept, part)
            if own_part == part:
                tables, number = [table, own], release.findings.version
                hint = in_words(release.findings.found)
        except (FetchError, Unusable, DamagedValue) as error:
            problem = f"The held version cannot be plotted: {describe(error)}."
    values = seed.source.given.get("value", ()) if seed.source else ()
    main = [name for name in map(table.rows.named, values) if name and name in table.figures]
    plot, among = figure_plot(tables, asked, hint, main), None
    if plot and plot.series and "series" in asked and table.dates is not None:
        among = rows_of_series(table, table.labels, plot.series.chosen)
    last = None if table.dates is None else table.newest if seed.min_ahead else until
    rows = newest_rows(table, last, values, (SHOWN_ROWS, SHOWN_COLUMNS), among)
    offer = Offer.of(part, parts, len(parts)) if parts[1:] else None
    return Preview(problem, offer, as_shown(rows), plot, number)


def _served(
    seed: Seed, store: Store, versions: Versions, part: str
) -> tuple[list[str], str, "SeriesTable"]:
    """Return the rows that readers get. Only a table needs its version, for the file."""
    from bestbefore.engine.framing import series_of

    @cache
    def public_json() -> bytes:
        if (found := recall.served_envelope(seed, store)) is None or not found.is_kept:
            raise recall.no_data(seed, is_only_judged=found is not None)
        return found.payload

    served = [one for one in versions.by_number.values() if one.state == "served"]
    kept = versions.readable(served[-1].number) if served and seed.keeps_files else None
    return series_of(seed, kept, public_json, part)


def _of_version(seed: Seed, kept: Unpacked, part: str) -> tuple[list[str], str, "SeriesTable"]:
    from bestbefore.engine.framing import series_of

    public_json: Callable[[], bytes] = cache(lambda: recall.public_json(seed, kept.contents()))
    return series_of(seed, kept, public_json, part)


def as_shown(rows: "NewestRows") -> "NewestRows":
    """Return the rows with their cells cut short; the newest first, if they have dates."""
    cut = [tuple(map(views.cell, row)) for row in rows.rows]
    headings = list(map(views.heading, rows.headings))
    return rows._replace(headings=headings, rows=cut[::-1] if rows.are_newest else cut)
