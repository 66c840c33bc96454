"""A file's text and TOML, adding to it, and noticing that it has changed."""

import codecs
import glob
import os
from io import BytesIO
from pathlib import Path
from typing import Any

import tomli  # the origin of `tomllib`; it is compiled, and three times as fast

from bestbefore.errors import ConfigError
from bestbefore.runtime.encoding import as_text, declared_encodings, encoding_of

Stamps = dict[Path | tuple[Path, str], object]  # by file, or by a glob's folder and pattern


def read_file(path: Path) -> str:
    try:
        return as_text(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")
    except FileNotFoundError:
        raise ConfigError(
            f"there is no {path}; start one with `bestbefore add URL`, or name another with -c"
        ) from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}") from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(text)
    except (tomli.TOMLDecodeError, RecursionError) as error:
        hint = "text goes in straight quotes, and a Windows path in single ones"
        raise ConfigError(f"{path} is not valid TOML: {error}; {hint}") from None


def in_file(error: ConfigError, path: Path | None) -> ConfigError:
    """Return the same error, with its message led by the file that it is in, if one is given."""
    if path is None:
        return error
    placed = error.of(None)
    placed.args = (f"{path}: {error}",)
    placed.__cause__ = error.__cause__
    return placed


def stamp_of(path: Path) -> object:
    """Return a value that changes whenever the file does, or when it goes missing."""
    try:
        stat = path.stat()
    except OSError as error:
        return error.errno
    return stat.st_ino, stat.st_mtime_ns, stat.st_size


def _encoding_to_add_in(content: bytes) -> str:
    if content.startswith(codecs.BOM_UTF16_BE):
        return "utf-16-be"
    return encoding_of(BytesIO(content), declared_encodings(content))[0]


def append(path: Path, text: str) -> None:
    """Add text to the file, in the file's encoding and line ends. What is there stays as it is."""
    try:
        content = path.read_bytes() if path.exists() else b""
        encoding = _encoding_to_add_in(content)
        old = as_text(content)
        new = text.replace("\n", "\r\n") if "\r\n" in old else text
        addition = new.encode(encoding).removeprefix("".encode(encoding))  # no second mark
        existed = path.exists()
        try:
            with path.open("ab") as file:
                file.write(addition)
        except OSError:  # half a table would be a mistake, or worse, a seed without its budget
            if not existed:
                path.unlink(missing_ok=True)
            elif path.stat().st_size > len(content):
                os.truncate(path, len(content))
            raise
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"{path} cannot be written: {error}") from None


class FilesRead:
    """`stamps` has what each file and glob was like just before it was read."""

    def __init__(self) -> None:
        self.stamps: Stamps = {}

    def file(self, path: Path) -> Path:
        """Note a file that is about to be read, and return it."""
        self.stamps.setdefault(path, stamp_of(path))
        return path

    def matches(self, folder: Path, pattern: str) -> list[Path]:
        """Note a glob, and return its files in order of name."""
        self.stamps[folder, pattern] = found = _matches(folder, pattern)
        return found

    def now(self) -> Stamps:
        """Return what `stamps` would be if all were read again."""
        return {it: stamp_of(it) if isinstance(it, Path) else _matches(*it) for it in self.stamps}


def _matches(folder: Path, pattern: str) -> list[Path]:
    # Unlike Path.glob, this takes an absolute pattern and passes over an editor's hidden files.
    names = glob.glob(pattern, root_dir=folder, recursive=True)
    return [folder / name for name in sorted(names) if not (folder / name).is_dir()]
