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
    json: OfSource = _AS_GIVEN
    xml: OfSource = _AS_GIVEN
    html: OfSource = _AS_GIVEN
    table: OfSource = _AS_GIVEN
    files: OfSource = _AS_GIVEN
    portal: OfSource = _AS_GIVEN
    sql: OfSource = _AS_GIVEN
    command: OfSource = _AS_GIVEN
    items: OfSource = _AS_GIVEN
    date: OfSource = _AS_GIVEN
    group_by: OfSource = _AS_GIVEN
    value: OfSource = _AS_GIVEN
    where: OfSource = _AS_GIVEN
    layout: OfSource = _AS_GIVEN
    sheet: OfSource = _AS_GIVEN
    query: OfSource = _AS_GIVEN
    empty_is_stale: OfSource = _AS_GIVEN
    filter: OfSource = _AS_GIVEN
    encoding: OfSource = _AS_GIVEN
    conditional: OfSource = _AS_GIVEN
    headers: OfSource = _AS_GIVEN
    body: OfSource = _AS_GIVEN
    method: OfSource = _AS_GIVEN
    oauth: OfSource = _AS_GIVEN
    look_back: OfSource = _AS_GIVEN
    pages: OfSource = _AS_GIVEN
    max_pages: OfSource = _AS_GIVEN
    check_total: OfSource = _AS_GIVEN
