"""The file itself: its text, and its TOML."""

import tomllib
from pathlib import Path
from typing import Any

from bestbefore.core.documents import as_text, encoding_of
from bestbefore.errors import ConfigError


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
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "text goes in straight quotes, and a Windows path in single ones"
        raise ConfigError(f"{path} is not valid TOML: {error}; {hint}") from None


def stamp_of(path: Path) -> object:
    """Return a value that changes whenever the file does, or when it goes missing."""
    try:
        stat = path.stat()
    except OSError as error:
        return error.errno
    return stat.st_ino, stat.st_mtime_ns, stat.st_size


def append(path: Path, text: str) -> None:
    """Add text to the file, in the file's encoding and line ends. What is there stays as it is."""
    try:
        content = path.read_bytes() if path.exists() else b""
        encoding = encoding_of(content)
        old = content.decode(encoding)
        new = text.replace("\n", "\r\n") if "\r\n" in old else text
        with path.open("ab") as file:
            file.write((old + new).encode(encoding)[len(old.encode(encoding)) :])
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"{path} cannot be written: {error}") from None
