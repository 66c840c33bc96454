"""A list of files, the globs that choose them, the listing of a folder, and the dates in names."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from bestbefore.errors import FetchError

MAX_FILES = 100_000  # the whole list is held in memory, and stored at each change
ANY_FOLDERS = "**"
_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_TIME = (
    r"(?:[T_ -]?(?P<hour>[01]\d|2[0-3])(?P<colon>[-:._]?)(?P<minute>[0-5]\d)"
    r"(?:(?P=colon)(?P<second>[0-5]\d))?(?P<zone>Z|\+\d\d:?\d\d)?"
    r"|T(?P<only_hour>[01]\d|2[0-3]))?"
)
# The first pattern that occurs counts, so a day goes before a month.
_PATTERNS = [
    re.compile(rf"(?<!\d){pattern}(?!\d)", re.ASCII)
    for pattern in (
        rf"year=(?P<year>{_YEAR})/month=(?P<month>\d\d?)/day=(?P<day>\d\d?)"
        r"(?:/hour=(?P<hour>\d\d?))?",
        rf"(?P<year>{_YEAR})(?P<mark>[-_./]?)(?P<month>{_MONTH})(?P=mark)(?P<day>{_DAY}){_TIME}",
        rf"year=(?P<year>{_YEAR})/month=(?P<month>\d\d?)",
        rf"(?<!\d[-_])(?P<year>{_YEAR})[-_/](?P<month>{_MONTH})(?![-_]\d)",
    )
]
_DIRECTIVES = {
    **dict.fromkeys("YG", r"\d{4}"),
    **dict.fromkeys("ymdHIMSUWV", r"\d\d?"),
    **dict.fromkeys("aAbBp", r"[A-Za-z]{2,9}"),
    **dict.fromkeys("uw", r"\d"),
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "z": r"(?:Z|[+-]\d\d:?\d\d)",
    "%": "%",
}


class ListedFile(NamedTuple):
    """`size` is in bytes, and `modified` as the listing writes it. A folder's name ends in `/`."""

    name: str
    size: int | None = None
    modified: str | None = None


@dataclass
class Listing:
    """`more` is the URL parameter and the value that ask for the next page, if there is one."""

    files: list[ListedFile] = field(default_factory=list)
    more: tuple[str, str] | None = None

    def add(self, file: ListedFile) -> None:
        """Add a file. Raise FetchError if it is one too many."""
        if len(self.files) >= MAX_FILES:
            raise FetchError(
                f"there are more than {MAX_FILES:,} files, which is the limit;"
                " give a narrower glob, folder or prefix"
            )
        self.files.append(file)


def is_glob(text: str) -> bool:
    return re.search(r"[*?]|\[.+\]", text) is not None


class Glob:
    """Matches a path one name at a time, so that a walk can leave out folders that cannot match.

    A state is the set of positions in the glob that the names so far may have reached.
    Without any segments, it matches every file at any depth.
    """

    def __init__(self, segments: Sequence[str]) -> None:
        self._segments = list(segments) or [ANY_FOLDERS]
        if self._segments[-1] == ANY_FOLDERS:
            self._segments.append("*")
        self.start = self._with_no_folders({0})

    def after(self, state: set[int], name: str) -> set[int]:
        """Return the state after one more name. As in a shell, only a dot matches a first dot."""
        reached = set()
        for position in state - {len(self._segments)}:
            segment = self._segments[position]
            if name.startswith(".") and not segment.startswith("."):
                continue
            if fnmatchcase(name, segment):
                reached.add(position if segment == ANY_FOLDERS else position + 1)
        return self._with_no_folders(reached)

    def is_complete(self, state: set[int]) -> bool:
        return len(self._segments) in state

    def goes_deeper(self, state: set[int]) -> bool:
        return bool(state - {len(self._segments)})

    def matches(self, path: str) -> bool:
        state = self.start
        for name in path.split("/"):
            state = self.after(state, name)
        return self.is_complete(state)

    def _with_no_folders(self, state: set[int]) -> set[int]:
        """Return the state with the position after each `**`, which may stand for nothing."""
        for position, segment in enumerate(self._segments):
            if position in state and segment == ANY_FOLDERS:
                state.add(position + 1)
        return state


def list_disk(place: Path) -> Listing:
    """Return the files that a glob matches, those in and below a folder, or the one file named.

    Names start after the last folder that has no wildcard.
    """
    root, segments = Path(), list(place.parts)
    try:
        while segments and (not is_glob(segments[0]) or os.path.exists(root / segments[0])):
            root /= segments.pop(0)
        if not segments and root.is_file():
            return Listing([_file(root.name, root.stat())])
        return _walk(root, Glob(segments))
    except OSError as error:
        raise FetchError(f"{error.filename or root} cannot be listed: {error.strerror}") from None


def _walk(root: Path, glob: Glob) -> Listing:
    listing = Listing()
    waiting = [(str(root), "", glob.start, frozenset[str]())]
    while waiting:
        folder, prefix, state, above = waiting.pop()
        if (real := os.path.realpath(folder)) in above:  # a link back to a folder above
            continue
        with os.scandir(folder) as entries:
            for entry in entries:
                reached = glob.after(state, entry.name)
                if glob.goes_deeper(reached) and entry.is_dir():
                    waiting.append((entry.path, f"{prefix}{entry.name}/", reached, above | {real}))
                elif glob.is_complete(reached) and entry.is_file():
                    try:
                        listing.add(_file(prefix + entry.name, entry.stat()))
                    except FileNotFoundError:  # renamed or deleted just now, so no longer a file
                        continue
    return listing


def _file(name: str, status: os.stat_result) -> ListedFile:
    modified = datetime.fromtimestamp(status.st_mtime, UTC)
    storable = os.fsencode(name).decode(errors="replace")
    return ListedFile(storable, status.st_size, f"{modified:%Y-%m-%dT%H:%M:%SZ}")


class NameDate(NamedTuple):
    """`date` is ISO, or in the seed's `date_format`. `rest` is the name with `*` in its place."""

    date: str | None
    rest: str


def format_pattern(date_format: str) -> re.Pattern[str]:
    """Return a pattern that finds text in a strptime format within a longer name."""
    pieces = [
        _DIRECTIVES.get(directive, r"\w{1,20}") if directive else re.escape(literal)
        for directive, literal in re.findall("%(.)|(.)", date_format)
    ]
    before = r"(?<!\d)" if pieces[0].startswith(r"\d") else ""
    after = r"(?!\d)" if pieces[-1].startswith(r"\d") else ""
    return re.compile(before + "".join(pieces) + after)


def date_in_name(name: str, declared: re.Pattern[str] | None = None) -> NameDate:
    """Return the first date in a name: one in the `declared` format, or else year first."""
    if declared:
        found = declared.search(name)
        return NameDate(found[0], _without(found)) if found else NameDate(None, name)
    for pattern in _PATTERNS:
        for found in pattern.finditer(name):
            if date := _iso(found.groupdict()):
                return NameDate(date, _without(found))
    return NameDate(None, name)


def _without(found: re.Match[str]) -> str:
    return f"{found.string[: found.start()]}*{found.string[found.end() :]}"


def _iso(fields: dict[str, str | None]) -> str | None:
    """Return a month, a day or a moment in ISO's spelling; None if there is no such day."""

    def number(name: str, default: int = 0) -> int:
        return int(fields.get(name) or default)

    hour = fields.get("hour") or fields.get("only_hour")
    try:
        day = (number("year"), number("month"), number("day", 1))
        moment = datetime(*day, int(hour or 0), number("minute"), number("second"))
    except ValueError:
        return None
    if hour:
        return moment.isoformat() + (fields.get("zone") or "")
    return f"{moment:%Y-%m-%d}" if fields.get("day") else f"{moment:%Y-%m}"
