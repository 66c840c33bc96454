"""The user's cache folder: the store of `bestbefore.get`, and the files of `Copy.path`."""

import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from platformdirs import user_cache_path
from xxhash import xxh3_128

from bestbefore.errors import StoreError

_UNUSED_SECONDS = 7 * 24 * 3600  # after which a file is deleted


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


def saved(files: Mapping[str, bytes]) -> Path:
    """Return a folder that holds these files, by name, and that no other content ever takes."""
    digest, shelf = xxh3_128(repr(list(files)).encode()), cache_folder("files")
    for content in files.values():
        digest.update(content)
    folder = shelf / digest.hexdigest()
    try:
        if not all((path := folder / n).is_file() and path.read_bytes() == files[n] for n in files):
            _delete_unused(shelf)
            folder.mkdir(exist_ok=True)
            draft = Path(mkdtemp(dir=shelf))
            for name, content in files.items():
                (draft / name).write_bytes(content)
                (draft / name).replace(folder / name)
            draft.rmdir()
        os.utime(folder)
    except OSError as error:
        raise StoreError(f"a file cannot be saved in {shelf}: {error.strerror}") from None
    return folder


def _delete_unused(shelf: Path) -> None:
    for folder in shelf.glob("*"):
        with suppress(FileNotFoundError):  # another process is at it too
            if time.time() - folder.stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(folder)
