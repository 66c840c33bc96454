"""The user's cache folder: the store of `bestbefore.get`, publishers' files, and large frames."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from platformdirs import user_cache_path
from xxhash import xxh3_128

from bestbefore.errors import StoreError
from bestbefore.runtime.logs import log
from bestbefore.runtime.payload import digest

_UNUSED_SECONDS = 7 * 24 * 3600  # after which a file is deleted
_MOST_OF_ONE_OWNER = 5  # folders; another program may still be reading an earlier one


def cache_folder(*within: str) -> Path:
    """Return the folder, or one within it. A new one is for this user alone."""
    given = os.environ.get("BESTBEFORE_CACHE")
    top = Path(given).expanduser().absolute() if given else user_cache_path("bestbefore")
    try:
        top.mkdir(0o700, parents=True, exist_ok=True)
        top.joinpath(*within).mkdir(0o700, exist_ok=True)
    except OSError as error:
        problem = f"the cache folder {top} cannot be made ({error.strerror})"
        raise StoreError(f"{problem}; name another in BESTBEFORE_CACHE") from None
    return top.joinpath(*within)


def saved_files(owner: str, files: Mapping[str, bytes]) -> Path:
    """Return a folder that holds these files, by name, and that no other content ever takes."""
    of_content = xxh3_128(repr(list(files)).encode())
    for content in files.values():
        of_content.update(content)
    folder = cache_folder("files") / f"{digest(owner)}-{of_content.hexdigest()}"
    try:
        for name, content in files.items():
            if not ((path := folder / name).is_file() and path.read_bytes() == content):
                with _replacing(path) as draft:
                    draft.write_bytes(content)
        os.utime(folder)
    except OSError as error:
        raise StoreError(f"a file cannot be saved in {folder}: {error.strerror}") from None
    _delete_unused(folder)
    return folder


def saved_table(owner: str, stamp: str, make: Callable[[], Any]) -> Any:
    """Return the Arrow table that was saved with this stamp; or else make one, and save that."""
    import pyarrow as pa

    try:
        path = cache_folder("frames") / f"{digest(owner)}-{digest(stamp)}" / "table.arrow"
    except StoreError as error:
        log.info("a frame is not saved: %s", error)
        return make()
    with suppress(OSError, pa.ArrowInvalid):  # it is not there, or was cut short
        os.utime(path.parent)
        return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    table = make()
    try:
        with _replacing(path) as draft, pa.ipc.new_file(str(draft), table.schema) as file:
            file.write_table(table)
    except (OSError, pa.ArrowException) as error:
        log.info("a frame is not saved: %s", error)
    _delete_unused(path.parent, most_of_its_owner=1)
    return table


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Yield where to write a file, which then takes a path's place whole."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _delete_unused(used: Path, most_of_its_owner: int = _MOST_OF_ONE_OWNER) -> None:
    """Delete the folders beside one that have long gone unused, and the oldest of its owner."""
    with suppress(OSError):  # another process is at it too
        used_at = {one: one.stat().st_mtime for one in used.parent.iterdir() if one != used}
        owner = used.name.partition("-")[0]
        own = sorted(
            (one for one in used_at if one.name.startswith(owner)), key=used_at.__getitem__
        )
        unused = {one for one, moment in used_at.items() if time.time() - moment > _UNUSED_SECONDS}
        for folder in unused.union(own[::-1][most_of_its_owner - 1 :]):
            shutil.rmtree(folder)
