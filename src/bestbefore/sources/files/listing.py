"""What every way of listing files returns."""

from dataclasses import dataclass, field
from typing import NamedTuple

from bestbefore.errors import FetchError

MAX_FILES = 100_000  # the whole list is held in memory, and stored at each change


class File(NamedTuple):
    """`size` is in bytes, and `modified` as the listing writes it. A folder's name ends in `/`."""

    name: str
    size: int | None = None
    modified: str | None = None


@dataclass
class Listing:
    """`more` is the URL parameter and the value that ask for the next page, if there is one."""

    files: list[File] = field(default_factory=list)
    more: tuple[str, str] | None = None

    def add(self, file: File) -> None:
        """Add a file. Raise FetchError if it is one too many."""
        if len(self.files) >= MAX_FILES:
            raise FetchError(
                f"there are more than {MAX_FILES:,} files, which is the limit;"
                " give a narrower glob, folder or prefix"
            )
        self.files.append(file)
