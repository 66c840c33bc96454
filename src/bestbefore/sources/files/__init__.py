"""`files`: which files there are, on disk, in a bucket or in an index. None of them is opened."""

import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from bestbefore.dates.column import WHOLE, Dated
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import SAMPLE_BYTES, Download
from bestbefore.model import declaration as valid
from bestbefore.model.declaration import Declaration
from bestbefore.sources.files.listing import File, Listing
from bestbefore.sources.source import FileSource, group_name

if TYPE_CHECKING:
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


class FilesSource(FileSource):
    kind = "files"
    settings: ClassVar[tuple[str, ...]] = (
        *(
            name
            for name in FileSource.settings
            if name not in ("conditional", "pages", "max_pages", "check_total")
        ),
        "date",
        "group_by",
    )

    def __init__(self, declared: Declaration, folder: Path) -> None:
        super().__init__(declared, folder)
        self.is_conditional = False  # an unchanged first page says nothing of the others
        self._date = declared.get("date", partial(_one_of, "name", "modified"))
        self._group_by = declared.get("group_by", partial(_one_of, "folder", "name"))
        self._date_format = declared.get("date_format", valid.date_format)
        self.has_dates = self._date is not None

    def place(self, value: object) -> Any:
        place = valid.text(value).strip()
        if is_bucket(place):
            return place
        scheme, has_scheme, _ = place.partition("://")
        if has_scheme and scheme.lower() not in ("http", "https") and "${" not in scheme:
            raise ConfigError(
                f"{scheme}:// is not supported; give a glob, s3://… or an http(s) URL"
            )
        return super().place(place)

    async def fetch(self, place: Any, run: "Run") -> Any:
        from bestbefore.runtime.threads import in_stoppable_thread

        return await in_stoppable_thread(self.items, await self.listing(place, run))

    async def listing(self, place: str, run: "Run") -> Listing:
        """Return all that is at a place, or raise FetchError."""
        from bestbefore.fetch.download import is_url
        from bestbefore.runtime.threads import in_stoppable_thread
        from bestbefore.sources.files.bucket import list_bucket
        from bestbefore.sources.files.index import with_later_pages
        from bestbefore.sources.files.listing import list_disk

        expanded = self.request.requests(place, {}, run)[0].place
        fetch_page = partial(super().fetch, run=run)
        if is_bucket(expanded):
            run.secrets.note_inherited({n: v for n, v in os.environ.items() if n[:4] == "AWS_"})
            return await in_stoppable_thread(list_bucket, expanded)
        if is_url(expanded):
            return await with_later_pages(await fetch_page(place), expanded, fetch_page)
        path = self.folder / Path(expanded).expanduser()
        if not await in_stoppable_thread(_is_saved_listing, path):
            return await in_stoppable_thread(list_disk, path)
        saved: Listing = await fetch_page(place)
        if saved.more:
            more = "the saved listing is one page of several"
            run.remarks.warn(f"{more}; give the bucket's URL to read them all")
            run.remarks.doubt = f"{more}, and newer files may be among the rest"
        return saved

    def read(self, found: Download, now: int, deadline: float) -> Listing:
        """Return what one page of a listing holds."""
        from bestbefore.sources.files.index import read_page

        return read_page(found)

    def items(self, listing: Listing) -> list[dict[str, Any]]:
        """Return the data: each file's name, size and date, in the order of the names."""
        from bestbefore.sources.files.names import date_in_name, format_pattern

        declared = format_pattern(self._date_format) if self._date_format else None

        def date(file: File) -> str | None:
            return date_in_name(file.name, declared).date if self._date == "name" else file.modified

        by_name = {file.name: file for file in listing.files}
        return [
            {"name": name, "size": file.size, "date": date(file)}
            for name, file in sorted(by_name.items())
        ]

    def count(self, public: Any) -> int:
        return len(public)

    def dates(self, data: Any) -> Iterable[Dated]:
        from bestbefore.sources.files.names import date_in_name, format_pattern

        declared = format_pattern(self._date_format) if self._date_format else None
        for item in data:
            is_unfinished = _UNFINISHED.search(item["name"])
            if is_unfinished and self._group_by == "name":  # its name is no group's
                continue
            group = WHOLE
            if self._group_by == "folder":
                folder, is_in_one, _ = item["name"].partition("/")
                group = group_name(folder if is_in_one else None)
            elif self._group_by == "name":
                group = group_name(date_in_name(item["name"], declared).rest)
            is_empty = item["size"] == 0 and not _MARKER.search(item["name"])
            yield Dated(None if is_empty or is_unfinished else item["date"], group)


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


def _one_of(first: str, second: str, value: object) -> str:
    if value not in (first, second):
        raise ConfigError(f'for `files`, it must be "{first}" or "{second}"')
    return str(value)
