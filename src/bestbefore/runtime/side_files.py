"""The few notes that cannot be kept in the store, since they are about losing it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from bestbefore.runtime.logs import log

MEMORY_FOLDER = Path("/dev/shm")  # on Linux; it has room when the disk has none


class SideFile:
    """A small file that belongs to a configuration, in the first of some folders that takes it.

    They are `STATE_DIRECTORY`, as systemd sets it; the configuration's own; the user's folder for
    state; and one in memory. If none does, the content lasts as long as this object.
    """

    def __init__(self, config: Path, name: str) -> None:
        config = config.absolute()
        self._beside = config.with_name(f".{config.stem}-{name}.json")
        # Other folders may serve several configurations.
        self._name = f"{blake2b(bytes(config), digest_size=4).hexdigest()}{self._beside.name}"
        self._unsaved: bytes | None = None

    def __str__(self) -> str:
        return self._beside.name

    def read(self) -> bytes | None:
        """Return what was written last, or None. It is empty if there was room only for a name."""
        if self._unsaved is not None:
            return self._unsaved
        try:
            files = [file for file in self._places() if os.path.exists(file) and _is_ours(file)]
            newest = max(files, key=lambda file: file.stat().st_mtime_ns, default=None)
            return newest.read_bytes() if newest else None
        except OSError as error:
            log.warning("%s cannot be read: %s", self, error)
            return None

    def write(self, content: bytes) -> bool:
        """Replace the content, and return whether a later process will find it."""
        problems = []
        for file in self._places():
            draft = file.with_suffix(f".{os.getpid()}")
            try:
                file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not _is_ours(file):
                    continue
                draft.write_bytes(content)
                draft.replace(file)
            except OSError as error:
                problems.append(f"{file.parent}: {error.strerror}")
                with suppress(OSError):
                    draft.unlink()
            else:
                self._unsaved = None
                return True
        if self._unsaved is None:
            why = "; ".join(problems)
            log.warning("%s cannot be saved, so a restart forgets it (%s)", self, why)
        self._unsaved = content
        return False

    def delete(self, instead: bytes) -> None:
        """Delete it everywhere; or, where that cannot be done, outdate it with this content."""
        self._unsaved = None
        for file in self._places():
            with suppress(OSError):  # `read` then finds it
                file.unlink()
        if self.read() is not None:
            self.write(instead)

    def _places(self) -> Iterator[Path]:
        if given := os.environ.get("STATE_DIRECTORY"):
            yield Path(given.split(os.pathsep)[0], self._name)
        yield self._beside
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        if os.path.isabs(state):
            yield Path(state, "bestbefore", self._name)
        if MEMORY_FOLDER.is_dir():
            yield MEMORY_FOLDER / f"bestbefore-{os.getuid()}" / self._name


def _is_ours(file: Path) -> bool:
    """Return False if another user has made our folder in memory, where anyone may make one."""
    return file.parent.parent != MEMORY_FOLDER or file.parent.lstat().st_uid == os.getuid()
