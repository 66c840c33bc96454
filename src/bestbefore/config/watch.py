"""The files that a configuration was read from, so that a server can tell when they change."""

import glob
from pathlib import Path

from bestbefore.config.file import stamp_of

Stamps = dict[Path | tuple[Path, str], object]  # by file, or by a glob's folder and pattern


class Watch:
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
        return {
            key: stamp_of(key) if isinstance(key, Path) else _matches(*key) for key in self.stamps
        }


def _matches(folder: Path, pattern: str) -> list[Path]:
    # Unlike Path.glob, this takes an absolute pattern and passes over an editor's hidden files.
    names = glob.glob(pattern, root_dir=folder, recursive=True)
    return [folder / name for name in sorted(names) if not (folder / name).is_dir()]
