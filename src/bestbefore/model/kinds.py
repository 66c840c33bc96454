"""The kinds of source, and their settings as `Seed` takes them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY
from functools import cache
from pkgutil import resolve_name
from typing import Any, ClassVar, Protocol

from bestbefore.errors import ConfigError, nearest
from bestbefore.model.declaration import Declaration, Declared, Setting

KINDS = {
    "feed": "bestbefore.sources.feed:FeedSource",
    "json": "bestbefore.sources.json:JsonSource",
    "xml": "bestbefore.sources.xml:XmlSource",
    "html": "bestbefore.sources.html:HtmlSource",
    "table": "bestbefore.sources.table:TableSource",
    "files": "bestbefore.sources.files:FilesSource",
    "portal": "bestbefore.sources.portal:PortalSource",
    "sql": "bestbefore.sources.sql:SqlSource",
    "command": "bestbefore.sources.command:CommandSource",
}
"""By the setting that names it, where each kind is. It is imported when a seed first has it."""


class DeclaredSource(Protocol):
    """What a seed knows of its source. `sources.source.Source` documents each member."""

    settings: ClassVar[dict[str, Callable[[Any], Any]]]
    dates_are_optional: ClassVar[bool]
    keeps_data_by_default: ClassVar[bool]
    declares_budgets: ClassVar[bool]
    max_inline_bytes: ClassVar[int]
    row_key: ClassVar[tuple[str, ...]]
    has_files: ClassVar[bool]
    kind: str
    given: dict[str, Any]
    places: Mapping[str, Any]
    is_in_parts: bool
    has_dates: bool
    identity: str

    def __init__(self, kind: str, seed: Any, declared: Declaration) -> None: ...

    async def fetch(self, place: Any, run: Any) -> Any: ...


@cache
def source_class(kind: str) -> type[DeclaredSource]:
    found: type[DeclaredSource] = resolve_name(KINDS[kind])
    return found


def one_kind(declared: Declaration, among: Iterable[str] = KINDS) -> str | None:
    """Return the setting that names a seed's source, if it has one."""
    kinds = [kind for kind in among if kind in declared.given]
    if len(kinds) > 1:
        raise declared.error(kinds[1], f"a seed has one source; remove it or `{kinds[0]}`")
    return kinds[0] if kinds else None


def refuse_unknown(
    given: Iterable[str], known: Collection[str], seed: str | None, hints: Mapping[str, str] = {}
) -> None:
    """Raise ConfigError for the first setting that is not `known`. `hints` say where some go."""
    for setting in given:
        if setting not in known:
            takers = [f"`{k}`" for k in KINDS if seed and setting in source_class(k).settings]
            hint = f"it goes with {' or '.join(takers)}" if takers else nearest(setting, known)
            problem = f"there is no such setting here; {hints.get(setting, hint)}"
            raise ConfigError(problem, seed=seed, setting=setting)


OfSource = Setting[Any, Any]
_AS_GIVEN: OfSource = Setting(lambda value: value, in_file=False)


class SourceSettings(Declared):
    """Lets editors and type checkers know the usual ones. Each kind checks those that it takes."""

    _: KW_ONLY
    feed: OfSource = _AS_GIVEN
    """The URL or path of a feed: RSS, Atom or JSON Feed."""
    json: OfSource = _AS_GIVEN
    """The URL or path of JSON, JSON Lines or JSON-stat."""
    xml: OfSource = _AS_GIVEN
    """The URL or path of any XML, such as a sitemap."""
    html: OfSource = _AS_GIVEN
    """The URL or path of a web page."""
    table: OfSource = _AS_GIVEN
    """The URL or path of a CSV, a spreadsheet, a Parquet file, or a page with a table."""
    files: OfSource = _AS_GIVEN
    """A glob, a folder, an S3 bucket or a directory index."""
    portal: OfSource = _AS_GIVEN
    """A CKAN or Socrata site, or a DCAT `data.json`."""
    sql: OfSource = _AS_GIVEN
    """A database's URL."""
    command: OfSource = _AS_GIVEN
    """A program that prints JSON, with its arguments: `["python", "export.py"]`."""
    items: OfSource = _AS_GIVEN
    """The path to the items. Default: the whole document."""
    date: OfSource = _AS_GIVEN
    """The column with a row's date; or columns to join, such as `["Year", "Month"]`."""
    group_by: OfSource = _AS_GIVEN
    """The column that names a row's group. Each group is judged by `max_part_age`, or else by
    `max_content_age`.
    """
    value: OfSource = _AS_GIVEN
    """A column, or a list of them. A row counts only if it has a value in one."""
    where: OfSource = _AS_GIVEN
    """`{ geo = "DE", unit = ["PC", "NR"] }`: only these rows are judged and stored. JSON is stored
    whole.
    """
    layout: OfSource = _AS_GIVEN
    """Where the dates are: `"long"` (in a column), `"wide"` (in the headings) or `"grid"`. Default:
    `"long"`.
    """
    sheet: OfSource = _AS_GIVEN
    """A sheet's name or position, the id or position of a page's table, or a file's name in a zip.
    Default: the first sheet that has the columns, or the largest table in the zip.
    """
    query: OfSource = _AS_GIVEN
    """One statement, which runs read-only."""
    empty_is_stale: OfSource = _AS_GIVEN
    """An empty result is stale content, and no failed run."""
    filter: OfSource = _AS_GIVEN
    """What narrows a portal's listing."""
    encoding: OfSource = _AS_GIVEN
    """Such as `"windows-1251"`. It overrides what the source declares."""
    conditional: OfSource = _AS_GIVEN
    """`false` sends no `ETag` or `Last-Modified` back. Default: `true`."""
    headers: OfSource = _AS_GIVEN
    """`{ Authorization = "Bearer ${TOKEN}" }`. They do not follow a redirect to another host."""
    body: OfSource = _AS_GIVEN
    """What to send. A table is sent as JSON; a text as it is, so give its `Content-Type` in
    `headers`.
    """
    method: OfSource = _AS_GIVEN
    """The HTTP method. Default: GET, or POST with a body."""
    oauth: OfSource = _AS_GIVEN
    """Client credentials: `token_url`, `client_id`, `client_secret`, and any further fields, such
    as `scope`.
    """
    look_back: OfSource = _AS_GIVEN
    """With `{today:…}` in the URL, how many earlier days to try after a 404, a 403 or a missing
    file.
    """
    pages: OfSource = _AS_GIVEN
    """How to find the next page: `"link"`, or a table such as `{ next = "links.next" }`."""
    max_pages: OfSource = _AS_GIVEN
    """More pages than this fail the run. Default: 100."""
    check_total: OfSource = _AS_GIVEN
    """`false` if the answer's `total` is no count of its items. Default: `true`."""
