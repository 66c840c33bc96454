"""What every kind of source has in common, and the seed that is made from one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from bestbefore.data.items import items_of, share_filled
from bestbefore.dates.column import Dates
from bestbefore.dates.moments import to_ms, zone
from bestbefore.dates.parser import DateParser
from bestbefore.errors import ConfigError, nearest
from bestbefore.fetch.answer import Download
from bestbefore.fetch.request import REQUEST_SETTINGS, RequestSettings, paging_of
from bestbefore.model import declaration as valid
from bestbefore.model.declaration import Declaration
from bestbefore.model.seed import (
    DATED_BUDGETS,
    REST,
    DeclaredGroups,
    Origin,
    Seed,
    seed_with,
)
from bestbefore.runtime.encoding import encoding_setting
from bestbefore.runtime.payload import MIB, digest
from bestbefore.runtime.secrets import without_credentials

if TYPE_CHECKING:
    from bestbefore.fetch.run import Run

# A new secret or limit is no new source.
_NOT_IDENTIFYING = ("headers", "oauth", "conditional", "look_back", "max_pages", "check_total")

MAX_KEPT_BYTES = 64 * MIB  # no store takes more


class Source(ABC):
    """One way to fetch and read data, set up by a seed's table in the file.

    Making one is cheap and imports little, because `status` makes them all. It never changes
    afterwards, because seeds that differ only in their place share one.
    """

    kind: ClassVar[str]  # the setting that names the source
    settings: ClassVar[tuple[str, ...]]  # the others that it takes
    dates_are_optional: ClassVar[bool] = False  # without any, `max_silence` goes by its changes
    samples_dates: ClassVar[bool] = False  # `dates` gives those that matter, and so no count
    keeps_data_by_default: ClassVar[bool] = True
    declares_budgets: ClassVar[bool] = False  # for its groups, in `groups`
    max_inline_bytes: ClassVar[int] = 0  # under it, a thread would cost more than it saves
    empty_is_stale = False

    def __init__(self, declared: Declaration, folder: Path) -> None:
        self.folder = folder
        self.headers = declared.get("headers", text_table) or {}
        self.encoding = declared.get("encoding", encoding_setting)
        self.is_conditional = declared.get("conditional", valid.flag) is not False
        self.has_dates = True
        keep_data = declared.get("keep_data", valid.flag)
        self.keep_data = self.keeps_data_by_default if keep_data is None else keep_data
        self._identifying = [
            (name, value)
            for name, value in declared.given.items()
            if name in self.settings and name not in _NOT_IDENTIFYING
        ]

    def identity(self, place: object) -> str:
        """Return a digest that changes with the place, as written, and with how it is read."""
        return digest(repr(sorted([(self.kind, place), *self._identifying])))

    def place(self, value: object) -> Any:
        """Return the checked value of the setting that says where the source is."""
        place = valid.text(value).strip()
        scheme, is_url, _ = place.partition("://")
        if is_url and scheme.lower() not in ("http", "https") and "${" not in scheme:
            raise ConfigError(f"{scheme}:// is not supported; give an http(s) URL or a path")
        return place

    @abstractmethod
    async def fetch(self, place: Any, run: "Run") -> Any:
        """Return the data at one place. `public` and `dates` are given this."""

    def public(self, data: Any) -> Any:
        """Return the part of the data that is stored."""
        return data

    @abstractmethod
    def count(self, public: Any) -> int:
        """Return the number of records in what `public` returned."""

    @abstractmethod
    def dates(self, data: Any) -> Dates:
        """Return the content's dates, as the publisher wrote them; perhaps by group."""

    def groups(self, data: Any) -> DeclaredGroups | None:
        """Return the budgets that the data gives its groups, if it `declares_budgets`."""
        return None

    def shape(self, data: Any) -> Any:
        """Return JSON whose keys are the answer's fields or headings; None if they never vary."""
        return None

    def share_filled(self, data: Any, field: str) -> float:
        """Return the share of the items, from 0 to 1, that have a value in a field of `require`."""
        return share_filled(items_of(self.public(data)), field)


class FileSource(Source):
    """A source that is the bytes at a URL or a path."""

    settings: ClassVar[tuple[str, ...]] = (
        "headers",
        "encoding",
        "conditional",
        "pages",
        "max_pages",
        "check_total",
        *REQUEST_SETTINGS,
    )

    def __init__(self, declared: Declaration, folder: Path) -> None:
        super().__init__(declared, folder)
        self.request = RequestSettings(declared, self.kind)
        self.paging = paging_of(declared)

    async def fetch(self, place: Any, run: "Run") -> Any:
        from bestbefore.runtime.threads import in_stoppable_thread

        def read() -> Any:
            with found.file:
                return self.read(found, to_ms(run.now), run.http.deadline)

        if self.paging:
            from bestbefore.fetch.paging import all_pages

            return self.join(await all_pages(self, self.paging, place, run))
        found = await self.download(place, run)
        return read() if found.size() < self.max_inline_bytes else await in_stoppable_thread(read)

    async def download(self, place: str, run: "Run") -> Download:
        """Return the content at a place; of several pages, the first."""
        from bestbefore.fetch.download import first_answer

        requests = self.request.requests(place, self.headers, run)
        _, found = await first_answer(
            requests, self.folder, run, self.encoding, self.is_conditional
        )
        return found

    def read_page(self, found: Download, now: int, deadline: float) -> Any:
        """Return the data of one page of several, in the form that `join` takes and returns."""
        return self.read(found, now, deadline)

    def envelope(self, found: Download) -> Any:
        """Return the JSON in which a page may say how many there are; None if it has none."""
        return None

    def join(self, pages: list[Any]) -> Any:
        """Return the data of all pages as one. A source whose data is no list overrides this."""
        if not all(isinstance(page, list) for page in pages):
            raise ConfigError(f"the pages of this {self.kind} cannot be joined", setting="pages")
        return [item for page in pages for item in page]

    @abstractmethod
    def read(self, found: Download, now: int, deadline: float) -> Any:
        """Return the data in a file, or raise FetchError.

        `now` is the run's time, in epoch ms. `deadline` is in seconds of `time.monotonic()`; past
        it, nobody waits for the result.
        """


def seed_from(kind: type[Source], declared: Declaration, folder: Path, mirror: str | None) -> Seed:
    """Return the seed that a table of the file declares, with hooks that call its source."""
    source = kind(declared, folder)
    own = {name: v for name, v in declared.given.items() if name in (kind.kind, *kind.settings)}
    arguments = {name: v for name, v in declared.given.items() if name not in (*own, "keep_data")}
    if "group_by" in own:
        arguments.setdefault("max_part_age", arguments.get("max_content_age"))
        if not arguments["max_part_age"]:
            raise declared.error("group_by", 'groups need a budget; add max_part_age = "2d", say')
    budgets = [budget for budget in DATED_BUDGETS if budget in arguments]
    if budgets and not source.has_dates:
        raise declared.error(budgets[0], "it needs `date`, to say where the dates are")
    if isinstance(own[kind.kind], dict):
        hooks = _hooks_for_parts(source, declared)
    elif "max_part_age" in arguments and not ("group_by" in own or kind.declares_budgets):
        raise declared.error("max_part_age", "it needs parts: a table of URLs, or `group_by`")
    else:
        fetch = partial(source.fetch, declared.get(kind.kind, source.place))
        hooks = {"fetch": fetch, "count": source.count, "content_dates": source.dates}
        hooks["transform"] = source.public if kind.public is not Source.public else None
    has_budget = budgets or kind.declares_budgets
    if not (has_budget or (source.has_dates and arguments.keys() & {"max_silence", "due"})):
        del hooks["content_dates"]

    places = own[kind.kind].values() if "parts" in hooks else [own[kind.kind]]
    origin = Origin(
        identity=source.identity(own[kind.kind]),
        mirror=mirror,
        keep_data=source.keep_data,
        empty_is_stale=source.empty_is_stale,
        reader=source,
        folder=folder,
        places=tuple(place for place in places if isinstance(place, str)),
        programs=tuple(dict.fromkeys(place[0] for place in places if isinstance(place, list))),
    )
    return seed_with(origin, declared.name, arguments | hooks)


def _hooks_for_parts(source: Source, declared: Declaration) -> dict[str, Any]:
    """Return the hooks of a seed whose source is a table of places, one for each part."""
    places = declared.get(source.kind, lambda t: {n: source.place(p) for n, p in t.items()})
    if not places:
        raise declared.error(source.kind, 'the table is empty; write { name = "https://…" }')
    if "group_by" in declared.given:
        raise declared.error("group_by", "a table of URLs makes parts already; use one of the two")
    check_part_names(declared, places)

    def transform(data: dict[str, Any]) -> dict[str, Any]:
        return {name: source.public(part) for name, part in data.items()}

    return {
        "parts": {name: partial(source.fetch, place) for name, place in places.items()},
        "transform": transform if type(source).public is not Source.public else None,
        "count": lambda data: sum(map(source.count, data.values())),
        "content_dates": lambda data: {n: source.dates(part) for n, part in data.items()},
    }


def check_part_names(declared: Declaration, parts: Mapping[str, object]) -> None:
    """Raise ConfigError if `max_part_age` names a part that does not exist."""
    if isinstance(by_name := declared.given.get("max_part_age"), dict):
        for name in by_name.keys() - parts.keys() - {REST}:
            problem = f"there is no part {name!r}; {nearest(name, parts)}"
            raise declared.error("max_part_age", problem)


def date_parser(declared: Declaration) -> DateParser:
    """Return the parser for a seed's `timezone` and `date_format`."""
    timezone = zone(declared.get("timezone", valid.timezone) or "UTC")
    return DateParser(timezone, declared.get("date_format", valid.text))


def group_name(value: object) -> str:
    """Return the name of the part for a value of `group_by`: one line, never empty."""
    text = "" if value is None else without_credentials(str(value))
    return " ".join(text.split())[:200] or "(none)"


def text_table(value: object) -> dict[str, str]:
    if not isinstance(value, dict) or not all(isinstance(v, str | int) for v in value.values()):
        raise ConfigError('it must be a table of names and texts, such as { name = "value" }')
    return {name: str(text) for name, text in value.items()}
