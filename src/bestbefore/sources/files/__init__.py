"""`files`: which files there are, on disk, in a bucket or in an index. None of them is opened."""

import os
import re
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from bestbefore.data.cells import group_name
from bestbefore.data.dataset import Dataset, Items
from bestbefore.data.date_column import WHOLE
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import SAMPLE_BYTES
from bestbefore.fetch.request import REQUEST_SETTINGS
from bestbefore.model import declaration as valid
from bestbefore.runtime.encoding import encoding_setting
from bestbefore.sources.files.listing import Listing
from bestbefore.sources.source import Checks, LoadedSource

if TYPE_CHECKING:
    from bestbefore.data.content import RowRules
    from bestbefore.fetch.run import Run

_SUFFIXES_OF_LISTINGS = (".html", ".htm", ".xml", "")
# What downloaders, editors, rsync, AWS's tools and Hadoop call a file until it is whole.
_UNFINISHED = re.compile(
    r"\.(part|partial|filepart|crdownload|download|uploading|inprogress|incomplete|_copying_|lock)$"
    r"|\.te?mp($|[./])|~$|\.[a-z]+\.(?=\d*[a-f])[0-9a-f]{8}$"
    r"|(^|/)(_temporary/|~\$[^/]*$|\.[^/]+\.(swp|[a-z0-9]{6})$)",
    re.IGNORECASE,
)
# A file that is meant to be empty, and says by being there that a delivery is complete.
_DONE = "(done|ok|ready|success|complete|committed|flag|trigger|heartbeat|last_?run)"
_MARKER = re.compile(rf"(^|/)[_.]{_DONE}[^/]*$|(^|[/._-]){_DONE}$", re.IGNORECASE)


def _one_of(first: str, second: str, value: object) -> str:
    if value not in (first, second):
        raise ConfigError(f'for `files`, it must be "{first}" or "{second}"')
    return str(value)


class FilesSource(LoadedSource):
    settings: ClassVar[Checks] = {
        "encoding": encoding_setting,
        **REQUEST_SETTINGS,
        "date": partial(_one_of, "name", "modified"),
        "group_by": partial(_one_of, "folder", "name"),
    }

    row_key = ("name",)
    takes = "a glob, s3://… or an http(s) URL"

    @cached_property
    def rules(self) -> "RowRules":
        """Its `date` and `group_by` name no columns, so it gives each file's date and group."""
        return replace(super().rules, date=(), group_by=None)

    def place(self, value: object) -> Any:
        place = valid.text(value).strip()
        return place if is_bucket(place) else super().place(place)

    async def load(self, place: Any, run: "Run") -> Dataset:
        return await run.in_thread(self.dataset_of, await self.listing(place, run))

    async def listing(self, place: str, run: "Run") -> Listing:
        """Return all that is at a place, or raise FetchError."""
        from bestbefore.fetch.download import is_url
        from bestbefore.sources.files.bucket import list_bucket
        from bestbefore.sources.files.index import with_later_pages
        from bestbefore.sources.files.listing import list_disk

        expanded = self.request.requests(place, run)[0].place
        fetch_page = partial(self._page, run=run)
        if is_bucket(expanded):
            run.secrets.note_inherited({n: v for n, v in os.environ.items() if n[:4] == "AWS_"})
            return await run.in_thread(list_bucket, expanded)
        if is_url(expanded):
            return await with_later_pages(await fetch_page(place), expanded, fetch_page)
        path = self.seed.origin.folder / Path(expanded).expanduser()
        if not await run.in_thread(_is_saved_listing, path):
            return await run.in_thread(list_disk, path)
        saved = await fetch_page(place)
        if saved.more:
            more = "the saved listing is one page of several"
            run.remarks.warn(f"{more}; give the bucket's URL to read them all")
            run.remarks.doubt = f"{more}, and newer files may be among the rest"
        return saved

    async def _page(self, place: str, run: "Run") -> Listing:
        """Return what one page lists. An unchanged first page would say nothing of the others."""
        from bestbefore.fetch.download import first_answer
        from bestbefore.sources.files.index import read_page

        requests, folder = self.request.requests(place, run), self.seed.origin.folder
        _, found = await first_answer(requests, folder, run, self.given.get("encoding"), False)
        with found.file:
            return await run.in_thread(read_page, found)

    def dataset_of(self, listing: Listing) -> Dataset:
        """Return each file's name, size and date, in the order of the names."""
        from bestbefore.sources.files.listing import date_in_name, format_pattern

        declared = format_pattern(self.seed.date_format) if self.seed.date_format else None
        by_name, group_by = self.given.get("date") == "name", self.given.get("group_by")
        items, dates, groups = [], [], []
        for name, file in sorted({file.name: file for file in listing.files}.items()):
            named = date_in_name(name, declared) if by_name or group_by == "name" else None
            date = named.date if named and by_name else file.modified
            is_unfinished = _UNFINISHED.search(name)
            is_empty = file.size == 0 and not _MARKER.search(name)
            items.append({"name": name, "size": file.size, "date": date})
            dates.append(None if is_empty or is_unfinished else date)
            if group_by == "folder":
                groups.append(group_name(name.partition("/")[0] if "/" in name else None))
            else:  # an unfinished file's name is no group's
                is_grouped = named and group_by and not is_unfinished
                groups.append(group_name(named.rest) if named and is_grouped else WHOLE)
        return Dataset([Items(items, dates=dates, groups=groups)])


def is_bucket(place: str) -> bool:
    return place.lower().startswith("s3://")


def _is_saved_listing(path: Path) -> bool:
    """Return whether a path is a listing to read, and not a glob, a folder or a file to watch."""
    from bestbefore.sources.files.index import is_listing

    if not os.path.isfile(path):
        return False
    if path.suffix.lower() in _SUFFIXES_OF_LISTINGS:
        return True
    try:
        with path.open("rb") as file:
            return is_listing(file.read(SAMPLE_BYTES))
    except OSError as error:
        raise FetchError(f"{path} cannot be read: {error.strerror}") from None
