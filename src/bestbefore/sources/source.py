"""What every kind of source has in common. A kind adds one method, which returns a `Dataset`.

Declaring a source is cheap and imports little, because `status` declares them all. So a kind
imports its libraries where it reads.
"""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from io import BytesIO
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from bestbefore.data.cells import as_cell, value_key
from bestbefore.data.dataset import Dataset, Items
from bestbefore.data.date_column import DateColumn
from bestbefore.dates.moments import to_ms
from bestbefore.dates.periods import Stamp
from bestbefore.errors import ConfigError
from bestbefore.fetch.answer import Download
from bestbefore.fetch.request import (
    PAGING_SETTINGS,
    REQUEST_SETTINGS,
    Paging,
    RequestSettings,
    check_together,
)
from bestbefore.model import declaration as valid
from bestbefore.model.declaration import Declaration
from bestbefore.model.seed import Seed
from bestbefore.runtime.encoding import encoding_setting
from bestbefore.runtime.payload import MAX_KEPT_BYTES, digest

if TYPE_CHECKING:
    from bestbefore.data.content import Content, ContentReader, RowRules
    from bestbefore.fetch.run import Run
    from bestbefore.store.versions import KeptAnswer

Checks = dict[str, Callable[[Any], Any]]
"""Settings by name, each with what returns its checked value or raises ConfigError."""

# A new secret or limit is no new source.
_NOT_IDENTIFYING = ("headers", "oauth", "conditional", "look_back", "max_pages", "check_total")


def row_settings(name: Callable[[Any], Any]) -> Checks:
    """Return `date`, `group_by`, `value` and `where`. `name` checks what names one column."""

    def names(value: object) -> list[Any]:
        return list(map(name, valid.columns(value)))

    def conditions(value: object) -> dict[str, set[str]]:
        if not isinstance(value, dict):
            raise ConfigError('it must be a table of columns and values, such as { geo = "DE" }')
        listed = {key: v if isinstance(v, list | tuple) else [v] for key, v in value.items()}
        return {name(key): {value_key(as_cell(v)) for v in own} for key, own in listed.items()}

    return {"date": names, "group_by": name, "value": names, "where": conditions}


DOWNLOAD_SETTINGS: Checks = {
    "encoding": encoding_setting,
    "conditional": valid.flag,
    **REQUEST_SETTINGS,
    **PAGING_SETTINGS,
}


class Source(ABC):
    """One way to fetch data. `given` has the checked values of its `settings`."""

    settings: ClassVar[Checks] = row_settings(valid.column)
    takes: ClassVar[str] = "an http(s) URL or a path"  # in words
    dates_are_optional: ClassVar[bool] = False  # without any, `max_silence` goes by its changes
    keeps_data_by_default: ClassVar[bool] = True
    declares_budgets: ClassVar[bool] = False  # for its groups, in `Dataset.groups`
    row_key: ClassVar[tuple[str, ...]] = ()  # where its rows always have one
    has_files: ClassVar[bool] = False  # that a version can hold
    max_inline_bytes: ClassVar[int] = 0  # under it, a thread would cost more than it saves

    def __init__(self, kind: str, seed: Seed, declared: Declaration) -> None:
        self.kind, self.seed = kind, seed
        self._written = {n: v for n, v in declared.given.items() if n in self.settings}
        self.given: dict[str, Any] = {n: declared.get(n, self.settings[n]) for n in self._written}
        place = declared.given[kind]
        self._place = os.fspath(place) if isinstance(place, os.PathLike) else place
        self.is_in_parts = isinstance(place, dict)
        self.places: dict[str, Any] = declared.get(kind, self._places) or {}
        self.has_dates = "date" in self.given or "date" not in self.settings
        check_together(declared, place)

    def _places(self, value: object) -> dict[str, Any]:
        """Return where each part is; for a seed without parts, its one place under no name."""
        if not isinstance(value, dict):
            return {"": self.place(value)}
        if not value:
            raise ConfigError('the table is empty; write { name = "https://…" }')
        return {valid.text(name): self.place(place) for name, place in value.items()}

    def place(self, value: object) -> Any:
        """Return the checked value of the setting that says where the source is."""
        place = valid.text(os.fspath(value) if isinstance(value, os.PathLike) else value).strip()
        scheme, is_url, _ = place.partition("://")
        if is_url and scheme.lower() not in ("http", "https") and "${" not in scheme:
            raise ConfigError(f"{scheme}:// is not supported; give {self.takes}")
        return place

    @cached_property
    def identity(self) -> str:
        """A digest that changes with the place, as written, and with how it is read."""
        how = [pair for pair in self._written.items() if pair[0] not in _NOT_IDENTIFYING]
        return digest(repr(sorted([(self.kind, self._place), *how])))

    @cached_property
    def request(self) -> RequestSettings:
        return RequestSettings(self.given, self.seed.zone)

    @cached_property
    def rules(self) -> "RowRules":
        from bestbefore.data.content import RowRules

        seed = self.seed
        return RowRules(
            **{n: self.given[n] for n in ("date", "group_by", "value", "where") if n in self.given},
            require=seed.require,
            allow_empty=seed.allow_empty,
            missing=seed.missing,
            ignore=seed.ignore,
            parts=tuple(seed.parts),
            most_json_bytes=MAX_KEPT_BYTES if seed.keep_data or seed.has_hooks else 0,
            may_outgrow_json=seed.keeps_files and not seed.has_hooks,
            digests_rows=seed.keep_data or seed.met_by == "change" or not self.has_dates,
            collects_rows=seed.keep_data or seed.follows_figures,
        )

    def reader(
        self, now: int, deadline: float, first_dates: Mapping[str, Stamp] | None = None
    ) -> "ContentReader":
        """Return what reads one answer. `now` is in epoch ms, `deadline` in monotonic seconds."""
        from bestbefore.data.content import ContentReader

        dates = DateColumn(self.seed.date_parser, now, first_dates, names=self.rules.date)
        return ContentReader(self.rules, dates, now, deadline)

    def stored_dataset(self, data: Any) -> Dataset | None:
        """Return the dataset in its public form, if that is a document with more than the rows."""
        return None

    def _reader_for(self, run: "Run") -> "ContentReader":
        return self.reader(to_ms(run.now), run.http.deadline, run.first_dates)

    @abstractmethod
    async def fetch(self, place: Any, run: "Run") -> "Content":
        """Return the content at one place, or raise FetchError."""


class LoadedSource(Source):
    """A source that is no single download: a query, a program or a listing."""

    async def fetch(self, place: Any, run: "Run") -> "Content":
        dataset = await self.load(place, run)
        return await run.in_thread(lambda: self._reader_for(run).add(dataset).content())

    @abstractmethod
    async def load(self, place: Any, run: "Run") -> Dataset:
        """Return the dataset at one place, or raise FetchError. A thread reads its batches."""


class FileSource(Source):
    """A source that is the bytes at a URL or a path. It gets retries, validators and pages."""

    settings: ClassVar[Checks] = DOWNLOAD_SETTINGS | Source.settings
    has_files = True

    @cached_property
    def reading(self) -> bytes:
        """As JSON, the settings by which `read_again` makes the same content of the same files."""
        seed, unused = self.seed, {*REQUEST_SETTINGS, *PAGING_SETTINGS, "conditional", "group_by"}
        settings = {name: value for name, value in self._written.items() if name not in unused}
        dates = {name: getattr(seed, name) for name in ("timezone", "date_format", "period")}
        settings |= {self.kind: "kept"} | {name: value for name, value in dates.items() if value}
        return msgspec.json.encode([settings, "pages" in self.given], enc_hook=str)

    @abstractmethod
    def read(self, found: Download) -> Dataset:
        """Return the dataset in a file, or raise FetchError. It stays open for the batches."""

    async def download(self, place: str, run: "Run") -> Download:
        """Return the answer at a place; of several pages, the first."""
        from bestbefore.fetch.download import first_answer

        requests, folder = self.request.requests(place, run), self.seed.origin.folder
        encoding, is_conditional = self.given.get("encoding"), self.given.get("conditional", True)
        return (await first_answer(requests, folder, run, encoding, is_conditional))[1]

    async def fetch(self, place: Any, run: "Run") -> "Content":
        if paging := Paging.of(self.given):
            reader = await run.in_thread(self._reader_for, run)
            await self._read_pages(paging, place, run, reader)
            return await run.in_thread(reader.content)

        def read() -> "Content":
            with found.file:
                if not self.seed.has_hooks:  # whose code may have changed, or go by the time
                    run.conditional.take_body(found)
                self._keep_file(found, run)
                return self.content_of(found, self._reader_for(run))

        found = await self.download(place, run)
        return read() if found.size() < self.max_inline_bytes else await run.in_thread(read)

    def _keep_file(self, found: Download, run: "Run") -> None:
        from bestbefore.store.versions import File

        if self.seed.keeps_files:
            run.files.append(File(found.start(-1), found.content_type))

    def content_of(self, found: Download, reader: "ContentReader") -> "Content":
        """Return the content of an answer that is not paged."""
        from bestbefore.fetch.paging import remark_on_more

        content = reader.add(dataset := self.read(found)).content()
        if "date" in self.settings:  # a feed's links to its archive say nothing
            dates = content.end_dates if self.rules.date else list  # a wide table has no order
            remark_on_more(found, dataset, reader.rows, dates, self.seed.date_parser)
        return content

    async def _read_pages(
        self, paging: Paging, place: str, run: "Run", reader: "ContentReader"
    ) -> None:
        from bestbefore.fetch.paging import PageRead, read_all_pages

        def read_page(found: Download) -> PageRead:
            self._keep_file(found, run)
            dataset, before = self.read(found), reader.rows
            reader.add(replace(dataset, document=None))  # the rows of all pages are stored as one
            batches = dataset.batches if isinstance(dataset.batches, list) else []
            # The items alone, where we have them: the envelope may differ though they do not.
            items = [batch.items for batch in batches if isinstance(batch, Items)]
            identity = repr(items).encode(errors="replace") if items else found.start(-1)
            return PageRead(reader.rows - before, identity, dataset.document)

        requests = self.request.requests(place, run)
        await read_all_pages(requests, paging, read_page, run, self.given.get("encoding"))


def read_again(seed: Seed, answer: "KeptAnswer", *, for_rows: bool) -> "Content":
    """Return the content of kept files, by the settings of their time. Raises FetchError.

    Of a table it has the rows to compare, or else the JSON.
    """
    from bestbefore.data.content import ContentReader

    settings, is_paged = msgspec.json.decode(answer.reading)
    source = Seed(seed.name, allow_empty=True, **settings).source
    assert isinstance(source, FileSource)
    rules = replace(
        source.rules,
        ignore=seed.ignore,
        parts=tuple(seed.parts),
        judges_rows=False,
        most_json_bytes=0 if for_rows else math.inf,
        digests_rows=False,
        collects_rows=for_rows,
    )
    reader = ContentReader(rules, DateColumn(source.seed.date_parser, 0), 0, math.inf)
    for file in answer.files:
        found = Download(
            BytesIO(file.content), file.content_type, encoding=settings.get("encoding")
        )
        dataset = source.read(found)
        reader.add(replace(dataset, document=None) if is_paged else dataset)
    return reader.content()
