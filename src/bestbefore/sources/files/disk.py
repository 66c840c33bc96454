"""Listing files on disk. Python's own `glob` would pass over a folder that it cannot read."""

import os
from datetime import UTC, datetime
from pathlib import Path

from bestbefore.errors import FetchError
from bestbefore.sources.files.globs import Glob, is_glob
from bestbefore.sources.files.listing import File, Listing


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


def _file(name: str, status: os.stat_result) -> File:
    modified = datetime.fromtimestamp(status.st_mtime, UTC)
    storable = os.fsencode(name).decode(errors="replace")
    return File(storable, status.st_size, f"{modified:%Y-%m-%dT%H:%M:%SZ}")
